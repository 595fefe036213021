"""Constrained shapes, mesh morphing and surrogate models inside OpenFOAM cases."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from foamcgm.errors import FoamcgmError

if TYPE_CHECKING:
    from foamcgm.study import Study
    from foamcgm.study.model import Model

__all__ = ["FoamcgmError", "Model", "Study"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that the array-only layers import without the rest.
    if name in ("Model", "Study"):
        return getattr(import_module(f"foamcgm.study.{name.lower()}"), name)
    raise AttributeError(f"module 'foamcgm' has no attribute {name!r}")
