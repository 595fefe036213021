"""Constrained shapes, mesh morphing and surrogate models inside OpenFOAM cases.

"cGM" is "Generative Models for the Deformation of Industrial Shapes with Linear Geometric
Constraints", and "POD-mNVAE" is DOI 10.1007/s00366-023-01782-2. Docstrings cite their equations.
"""

from foamcgm.errors import FoamcgmError
lazy from foamcgm.rom.arrays import fit_arrays
lazy from foamcgm.study import Study
lazy from foamcgm.study.surrogates.model import Model

__all__ = ["FoamcgmError", "Model", "Study", "fit_arrays"]
