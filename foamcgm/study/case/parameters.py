"""Parameters: their values in a case, their scale, and their effect on boundary conditions."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from foamcgm.errors import FoamcgmError, blaming
from foamcgm.foam.editing import read_number, set_number
from foamcgm.foam.layout import initial_folder
from foamcgm.numerics.arrays import Array
from foamcgm.study.settings.settings import Parameter


def values_in(case: Path, parameters: Mapping[str, Parameter]) -> dict[str, float]:
    """As a user's case has them, where the initial fields may be in 0.orig."""
    initial, values = initial_folder(case), {}
    for name, parameter in parameters.items():
        parameter = _starting_at(parameter, initial.name if initial else "0")
        with blaming(f"{parameter.place}: parameter {name}"):
            values[name] = read_number(case, parameter.file, parameter.entry, parameter.component)
    return values


def apply(
    case: Path, start: str, parameters: Mapping[str, Parameter], values: Mapping[str, float]
) -> None:
    """Set the values in a copy of the case whose initial fields are in the folder `start`."""
    for name, value in values.items():
        if name not in parameters:
            raise FoamcgmError(f"the designs vary '{name}', which the settings no longer have.")
        parameter = _starting_at(parameters[name], start)
        with blaming(f"{parameter.place}: parameter {name}"):
            set_number(case, parameter.file, parameter.entry, parameter.component, value)


def from_unit(parameter: Parameter, fractions: Array) -> Array:
    """0 to 1 -> the parameter's range."""
    if parameter.logarithmic:
        return parameter.low * (parameter.high / parameter.low) ** fractions
    return parameter.low + (parameter.high - parameter.low) * fractions


def on_scale(values: Array, logarithmic: bool) -> Array:
    if logarithmic and values.min() <= 0:
        raise FoamcgmError(f"{values.min():g} is not above zero, and the parameter's scale is log.")
    return np.log(values) if logarithmic else values


def _starting_at(parameter: Parameter, start: str) -> Parameter:
    if parameter.file.startswith("0/"):
        return replace(parameter, file=start + parameter.file[1:])
    return parameter
