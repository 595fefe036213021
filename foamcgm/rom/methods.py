"""From the name of a method to the regressors that a fit compares."""

import warnings

from foamcgm import plugins
from foamcgm.errors import FoamcgmError, suggest
from foamcgm.rom.regressor import Methods, Problem, Regressor, Traits, traits_of
from foamcgm.rom.sloped import ADJOINT, SlopedGpr
from foamcgm.rom.transport.fitting import CARRIED_BY, TRANSPORT

AUTO = "auto"
# Of two that do equally well, the first is taken. Plug-ins follow, by name.
SIMPLEST_FIRST = ("spline", "linear", "phased", "rbf", "gpr", "nn", "mnvae")


def methods_for(method: str, problem: Problem, paper: bool = False) -> Methods:
    """A method that needs whole trajectories leaves an unsteady fit's single rows to `auto`."""
    if method not in (known := [AUTO, TRANSPORT, *plugins.installed("regressor")]):
        raise FoamcgmError(f"no regressor '{method}'. {suggest(method, known)}")
    names = [CARRIED_BY if method == TRANSPORT else method]
    if method == AUTO or (
        problem.unsteady and not problem.trajectories and _traits(names[0]).trajectories
    ):
        names = _in_auto(problem)
    if paper:
        variants = {name: variant for name in names if (variant := _traits(name).paper)}
        if problem.trajectories and variants:  # the second paper has its network, and no choice
            names = list(variants)
        names = [variants.get(name, name) for name in names]
    return {name: plugins.load("regressor", name) for name in names}


def regressor_named(method: str) -> type[Regressor]:
    """Of a fitted surrogate."""
    return SlopedGpr if method == ADJOINT else plugins.load("regressor", method)


def _in_auto(problem: Problem) -> list[str]:
    names = []
    for name in dict.fromkeys([*SIMPLEST_FIRST, *sorted(plugins.installed("regressor"))]):
        try:
            traits = _traits(name)
        except FoamcgmError as error:  # nobody asked for this plug-in, so the fit goes on
            warnings.warn(f"auto leaves one method out: {error}", stacklevel=1)
            continue
        if traits.auto(problem) and (problem.trajectories or not traits.trajectories):
            names.append(name)
    return names


def _traits(name: str) -> Traits:
    return traits_of(plugins.load("regressor", name))
