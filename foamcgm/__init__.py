"""Constrained shapes, mesh morphing and surrogate models inside OpenFOAM cases.

"cGM" is "Generative Models for the Deformation of Industrial Shapes with Linear Geometric
Constraints", and "POD-mNVAE" is DOI 10.1007/s00366-023-01782-2. Docstrings cite their equations.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from foamcgm.errors import FoamcgmError

if TYPE_CHECKING:
    from foamcgm.rom.arrays import fit_arrays
    from foamcgm.study import Study
    from foamcgm.study.surrogates.model import Model

__all__ = ["FoamcgmError", "Model", "Study", "fit_arrays"]

# Loaded on first use, so that the array-only layers import without the rest.
_MODULES = {
    "Model": "foamcgm.study.surrogates.model",
    "Study": "foamcgm.study",
    "fit_arrays": "foamcgm.rom.arrays",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'foamcgm' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)
