"""A case's files as OpenFOAM would read them. Needs no NumPy."""
