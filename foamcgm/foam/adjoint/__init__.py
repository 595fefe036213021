"""Shape derivatives of a solved flow, from OpenFOAM's own adjoint solver."""
