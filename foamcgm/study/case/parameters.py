"""Parameters: their values in a case, their scale, and their effect on boundary conditions."""

import math
from collections.abc import Collection, Mapping

import numpy as np

from foamcgm.errors import FoamcgmError, blaming, listed
from foamcgm.foam.inputs.case_files import CaseFiles
from foamcgm.foam.inputs.editing import Slot, digits_of, read_number
from foamcgm.numerics.arrays import Array
from foamcgm.numerics.expression import Expression
from foamcgm.study.ledger.current import current_case, names_of
from foamcgm.study.settings.parameters import Parameter
from foamcgm.study.workspace import Workspace
lazy from foamcgm.study.manifests.models import Range

ROUNDING = 0.01  # by which a linked entry of the case may differ from its formula


def own_values(workspace: Workspace) -> dict[str, float]:
    """As the case has them."""
    if not workspace.settings.parameters:
        return {}
    current, declared = current_case(workspace), workspace.settings.parameters
    values = values_in(current.unresolved, declared, current.start, current.twins)
    for name, link in ((name, link) for name, one in declared.items() for link in one.links):
        with blaming(f"{link.place}: parameter {name}"):
            own = _number_in(current.unresolved, link.slot, current.start, current.twins)
            linked = float(link.value(values))
            if not math.isclose(own, linked, rel_tol=ROUNDING, abs_tol=1e-12):
                raise FoamcgmError(
                    f"the case has {link.slot.entry} = {own:g}, but at {name} = {values[name]:g} "
                    f"'{link.value.text}' gives {linked:g}. Mend one of them."
                )
    return values


def values_in(
    files: CaseFiles,
    parameters: Mapping[str, Parameter],
    start: str,
    twins: Mapping[str, list[str]],
) -> dict[str, float]:
    values = {}
    for name, parameter in parameters.items():
        with blaming(f"{parameter.place}: parameter {name}"):
            values[name] = _number_in(files, parameter.slot, start, twins)
    return values


def _number_in(files: CaseFiles, slot: Slot, start: str, twins: Mapping[str, list[str]]) -> float:
    return read_number(files, slot._replace(file=names_of(slot, start, twins)[0]))


def formulas_of(
    parameters: Mapping[str, Parameter], names: Collection[str]
) -> dict[Slot, Expression]:
    """Of the numbers that change with these parameters."""
    for name in set(names) - parameters.keys():
        raise FoamcgmError(f"the designs vary '{name}', which the settings no longer have.")
    formulas = {parameters[name].slot: Expression.parse(name, [name]) for name in names}
    for name, parameter in parameters.items():
        for link in parameter.links:
            if not {name, *link.value.names}.isdisjoint(names):
                formulas[link.slot] = link.value
    return formulas


def numbers_of(workspace: Workspace, values: Mapping[str, float]) -> dict[Slot, str]:
    """Parameters that are not given are as the case has them."""
    formulas, numbers = formulas_of(workspace.settings.parameters, values), {}
    if any(name not in values for formula in formulas.values() for name in formula.names):
        values = {**own_values(workspace), **values}
    for slot, formula in formulas.items():
        if not math.isfinite(number := float(formula(values))):
            at = listed(f"{name} = {values[name]:g}" for name in formula.names)
            raise FoamcgmError(f"'{formula.text}', for {slot.entry}, has no value at {at}.")
        numbers[slot] = digits_of(number)
    return numbers


def from_unit(parameter: Parameter, fractions: Array) -> Array:
    """0 to 1 -> the parameter's range."""
    if parameter.logarithmic:
        return parameter.low * (parameter.high / parameter.low) ** fractions
    return parameter.low + (parameter.high - parameter.low) * fractions


def to_unit(parameter: Parameter | Range, values: Array) -> Array:
    low, high = on_scale(np.array([parameter.low, parameter.high]), parameter.logarithmic)
    return (on_scale(values, parameter.logarithmic) - low) / (high - low or 1)


def on_scale(values: Array, logarithmic: bool) -> Array:
    if logarithmic and values.min() <= 0:
        raise FoamcgmError(f"{values.min():g} is not above zero, and the parameter's scale is log.")
    return np.log(values) if logarithmic else values
