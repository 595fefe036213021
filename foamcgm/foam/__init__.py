"""OpenFOAM on disk and as processes."""
