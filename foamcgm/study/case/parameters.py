"""Parameters: their values in a case, their scale, and their effect on boundary conditions."""

from collections.abc import Mapping

import numpy as np

from foamcgm.errors import FoamcgmError, blaming
from foamcgm.foam.inputs.case_files import CaseFiles
from foamcgm.foam.inputs.editing import Slot, digits_of, read_number
from foamcgm.numerics.arrays import Array
from foamcgm.study.ledger.current import current_case, names_of
from foamcgm.study.settings.settings import Parameter
from foamcgm.study.workspace import Workspace


def own_values(workspace: Workspace) -> dict[str, float]:
    """As the case has them."""
    if not workspace.settings.parameters:
        return {}
    current = current_case(workspace)
    return values_in(
        current.unresolved, workspace.settings.parameters, current.start, current.twins
    )


def values_in(
    files: CaseFiles,
    parameters: Mapping[str, Parameter],
    start: str,
    twins: Mapping[str, list[str]],
) -> dict[str, float]:
    values = {}
    for name, parameter in parameters.items():
        slot = parameter.slot._replace(file=names_of(parameter.slot, start, twins)[0])
        with blaming(f"{parameter.place}: parameter {name}"):
            values[name] = read_number(files, slot)
    return values


def numbers_of(parameters: Mapping[str, Parameter], values: Mapping[str, float]) -> dict[Slot, str]:
    for name in values.keys() - parameters.keys():
        raise FoamcgmError(f"the designs vary '{name}', which the settings no longer have.")
    return {parameters[name].slot: digits_of(value) for name, value in values.items()}


def from_unit(parameter: Parameter, fractions: Array) -> Array:
    """0 to 1 -> the parameter's range."""
    if parameter.logarithmic:
        return parameter.low * (parameter.high / parameter.low) ** fractions
    return parameter.low + (parameter.high - parameter.low) * fractions


def on_scale(values: Array, logarithmic: bool) -> Array:
    if logarithmic and values.min() <= 0:
        raise FoamcgmError(f"{values.min():g} is not above zero, and the parameter's scale is log.")
    return np.log(values) if logarithmic else values
