"""Fits a Flow: sorts the runs into regimes, aligns them, and learns one quantity after another."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from foamcgm.errors import FoamcgmError
from foamcgm.numerics.arrays import Array, Index
from foamcgm.numerics.pod import Pod, leading_pod
from foamcgm.rom.cycles import PERIODIC, Periodicity
from foamcgm.rom.decomposition import Decomposition
from foamcgm.rom.kernels import Gpr, Rbf
from foamcgm.rom.regressor import FEWEST_DESIGNS, Inputs, Methods
from foamcgm.rom.spline import Spline
from foamcgm.rom.surrogate import Basis, fit_surrogate, surrogate_of
from foamcgm.rom.unsteady.alignment import Alignment, Clock, clocks_of, regimes_of
from foamcgm.rom.unsteady.flow import NO_CLOCK, Flow, Forecast, History, Regime
from foamcgm.rom.validation import MOST_RANK, LeftOut, folds_of

# More modes are found than are kept, so that the projection floor of a run left out is a true one.
SPARE_MODES = 1.5
MOST_MODE_VALUES = 1 << 28  # a gigabyte
PAPER_ENERGY = 0.999  # the accumulated energy ratio of POD-mNVAE, Eq. 4
CLOCK_METHODS: Methods = {"spline": Spline, "rbf": Rbf, "gpr": Gpr}


@dataclass
class _Group:
    """A regime while it is fitted, with what validation says of it."""

    regime: Regime
    inputs: Inputs
    clocks: list[Clock]
    clocks_left_out: list[Clock]
    bases: dict[str, Basis] = field(default_factory=dict)  # with the modes that were not kept
    left_out: dict[str, LeftOut] = field(default_factory=dict)


class FlowFitter:
    """`times` and `periodicities` are each run's, of the signal that sets the pace."""

    def __init__(
        self,
        inputs: Inputs,
        times: Sequence[Array],
        periodicities: Sequence[Periodicity],
        align: str = "auto",
    ) -> None:
        self.inputs = inputs
        self._groups = [
            _group(
                name,
                runs,
                inputs.take(runs),
                [times[r] for r in runs],
                [periodicities[r] for r in runs],
                align,
            )
            for name, runs in regimes_of(periodicities, align).items()
        ]
        self._learnt = [group for group in self._groups if group.regime.alignment]
        if not self._learnt:
            counts = " and ".join(f"{len(g.regime.runs)} {g.regime.name}" for g in self._groups)
            raise FoamcgmError(
                f"a surrogate needs runs of at least {FEWEST_DESIGNS} different designs in one "
                f"regime, and there are {counts}. Run more, or start the window later if they are "
                "still settling."
            )

    def add(
        self,
        name: str,
        times: Sequence[Array],
        histories: Sequence[Array],
        methods: Methods,
        rank: int | None = None,
        paper: bool = False,
        regions: Mapping[str, Array] | None = None,
    ) -> None:
        """Learn a quantity from each run's times and its snapshots (times, values) at them."""
        for group in self._learnt:
            own = [histories[run] for run in group.regime.runs]
            pod, outside = _decomposed(own, rank)
            energies = np.cumsum(pod.singular_values**2)
            by_energy = 1 + int(np.argmax(energies >= PAPER_ENERGY * energies[-1]))
            splits = np.cumsum([len(history) for history in own])[:-1]
            parts = np.split(pod.coefficients, splits), np.split(outside, splits)
            runs = list(zip((times[run] for run in group.regime.runs), *parts, strict=True))
            decomposition = Decomposition.of_trajectories(
                pod, *_aligned(group, runs), regions or {}
            )
            _learn(group, name, decomposition, methods, rank or (by_energy if paper else None))
            group.bases[name] = Basis(mean=pod.mean, modes=pod.modes)

    @property
    def flow(self) -> Flow:
        return Flow(self.inputs.values, [group.regime for group in self._groups])

    def left_out(self, run: int) -> Forecast | None:
        """A run as the other runs predict it, in the quantities whose method can."""
        for group in self._learnt:
            for place in np.flatnonzero(group.regime.runs == run):
                assert group.regime.alignment is not None
                trajectories = {
                    name: check.coefficients[place]
                    for name, check in group.left_out.items()
                    if np.isfinite(check.errors[place])
                }
                regime, clock = group.regime, group.clocks_left_out[place]
                return Forecast(
                    regime, group.regime.alignment, clock, group.bases, trajectories, {}
                )
        return None


def _group(
    name: str,
    runs: Index,
    inputs: Inputs,
    times: list[Array],
    periodicities: list[Periodicity],
    align: str,
) -> _Group:
    regime, idle = Regime(name, runs, None, {}), [NO_CLOCK] * len(runs)
    if len(folds_of(inputs)) < FEWEST_DESIGNS:
        return _Group(regime, inputs, idle, idle)
    clocks = clocks_of(periodicities, inputs.values) if name == PERIODIC else None
    alignment = Alignment.of(times, clocks, align)
    if not (clocks and alignment.by_phase):
        return _Group(replace(regime, alignment=alignment), inputs, idle, idle)
    origin, (frequencies, phases) = (alignment.start + alignment.end) / 2, np.array(clocks).T
    # In the middle of the window, an error of the frequency makes none of the phase.
    clock = tuple(
        fit_surrogate(inputs, part[:, None], CLOCK_METHODS)
        for part in (frequencies, phases + origin * frequencies)
    )
    frequencies, phases = (part.validated[:, 0] for part in clock)
    left_out = list(
        map(Clock, frequencies.tolist(), (phases - origin * frequencies).tolist(), strict=True)
    )
    return _Group(
        replace(regime, alignment=alignment, clock=clock, origin=origin), inputs, clocks, left_out
    )


def _decomposed(histories: Sequence[Array], rank: int | None) -> tuple[Pod, Array]:
    affordable = max(20, MOST_MODE_VALUES // histories[0].shape[1])
    most = max(rank or 0, min(round(SPARE_MODES * (rank or MOST_RANK)), affordable))
    pod, outside = leading_pod(histories, most)
    if not len(pod.modes):  # a constant is a trajectory of zeros
        pod = Pod(pod.mean, np.zeros((1, len(pod.mean))), np.ones(1), np.zeros((len(outside), 1)))
    return pod, outside


def _aligned(group: _Group, runs: list[tuple[Array, Array, Array]]) -> tuple[Array, Array]:
    """Trajectories, and the mean squared length of what each lacks of its run.

    Each run is its times, its coefficients, and the squared length of what those leave out.
    """
    alignment = group.regime.alignment
    assert alignment is not None
    samples = alignment.samples([times for times, _, _ in runs], group.clocks)
    aligned, lost = [], []
    for (times, coefficients, outside), clock in zip(runs, group.clocks, strict=True):
        aligned.append(alignment.resample(times, coefficients, clock, samples))
        known = alignment.covers(times) | alignment.by_phase
        missed = coefficients[known] - alignment.play(aligned[-1], clock, times[known])
        lost.append(np.sum(missed**2) / len(missed) + outside.mean())
    return np.array(aligned), np.array(lost)


def _learn(
    group: _Group, name: str, decomposition: Decomposition, methods: Methods, rank: int | None
) -> None:
    alignment, trajectories = group.regime.alignment, decomposition.solutions.coefficients
    assert alignment is not None
    surrogate, learnt = surrogate_of(group.inputs, decomposition, methods, rank)
    group.left_out[name] = learnt.left_out
    group.regime.quantities[name] = History(
        surrogate,
        math.sqrt(trajectories.var(axis=1).sum(axis=1).mean()),
        math.sqrt(np.mean([alignment.cycle_to_cycle(run) for run in trajectories])),
    )
