"""Fits a Flow: sorts the runs into regimes, aligns them, and learns one quantity after another."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from foamcgm.errors import FoamcgmError
from foamcgm.numerics.arrays import Array, Index
from foamcgm.numerics.pod import Pod, gram_spectrum, leading_pod
from foamcgm.rom.unsteady.alignment import Alignment, Clock, clocks_of, regimes_of
from foamcgm.rom.cycles import PERIODIC, Periodicity
from foamcgm.rom.unsteady.flow import NO_CLOCK, Basis, Flow, Forecast, QuantityModel, Regime
from foamcgm.rom.kernels import Gpr, Rbf
from foamcgm.rom.regressor import Inputs, Methods
from foamcgm.rom.score import Score
from foamcgm.rom.spline import Spline
from foamcgm.rom.surrogate import FEWEST_DESIGNS
from foamcgm.rom.trajectories import MOST_RANK, LeftOut, fit_trajectories
from foamcgm.rom.validation import folds_of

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
    scores: dict[str, Score] = field(default_factory=dict)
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
        self._pods: dict[str, Basis] = {}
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
    ) -> None:
        """Learn a quantity from each run's times and its snapshots (times, values) at them."""
        affordable = max(20, MOST_MODE_VALUES // histories[0].shape[1])
        most = max(rank or 0, min(round(SPARE_MODES * (rank or MOST_RANK)), affordable))
        pod, outside = leading_pod(histories, most)
        if not len(pod.modes):  # a constant is a trajectory of zeros
            pod = Pod(
                pod.mean, np.zeros((1, len(pod.mean))), np.ones(1), np.zeros((len(outside), 1))
            )
        if paper and not rank:
            energies = np.cumsum(pod.singular_values**2)
            rank = 1 + int(np.argmax(energies >= PAPER_ENERGY * energies[-1]))
        splits = np.cumsum([len(history) for history in histories])[:-1]
        runs = list(
            zip(times, np.split(pod.coefficients, splits), np.split(outside, splits), strict=True)
        )
        for group in self._learnt:
            _learn(group, name, pod, [runs[run] for run in group.regime.runs], methods, rank)
        self._pods[name] = Basis(pod.mean, pod.modes)

    @property
    def flow(self) -> Flow:
        bases = {
            name: Basis(basis.mean, basis.modes[: max(g.scores[name].rank for g in self._learnt)])
            for name, basis in self._pods.items()
        }
        return Flow(self.inputs.values, bases, [group.regime for group in self._groups])

    @property
    def scores(self) -> list[dict[str, Score]]:
        """For each regime of the flow."""
        return [group.scores for group in self._groups]

    def left_out(self, run: int) -> Forecast | None:
        """A run as the other runs predict it, in the quantities whose method can."""
        for group in self._learnt:
            for place in np.flatnonzero(group.regime.runs == run):
                assert group.regime.alignment is not None
                trajectories = {
                    name: check.trajectories[place]
                    for name, check in group.left_out.items()
                    if np.isfinite(check.errors[place])
                }
                regime, clock = group.regime, group.clocks_left_out[place]
                return Forecast(regime, group.regime.alignment, clock, self._pods, trajectories, {})
        return None


def _group(
    name: str,
    runs: Index,
    inputs: Inputs,
    times: list[Array],
    periodicities: list[Periodicity],
    align: str,
) -> _Group:
    regime, idle = Regime(name, runs, None, (), {}), [NO_CLOCK] * len(runs)
    if len(folds_of(inputs.values)) < FEWEST_DESIGNS:
        return _Group(regime, inputs, idle, idle)
    clocks = clocks_of(periodicities, inputs.values) if name == PERIODIC else None
    alignment = Alignment.of(times, clocks, align)
    if not (clocks and alignment.by_phase):
        return _Group(replace(regime, alignment=alignment), inputs, idle, idle)
    fits = [
        fit_trajectories(inputs, part[:, None, None], CLOCK_METHODS, 1)
        for part in np.array(clocks).T
    ]
    frequencies, phases = (check.trajectories.ravel().tolist() for _, _, check in fits)
    clock = tuple(fitted for fitted, _, _ in fits)
    methods = tuple(score.method for _, score, _ in fits)
    regime = replace(regime, alignment=alignment, clock=clock, clock_methods=methods)
    return _Group(regime, inputs, clocks, list(map(Clock, frequencies, phases)))


def _learn(
    group: _Group,
    name: str,
    pod: Pod,
    runs: list[tuple[Array, Array, Array]],
    methods: Methods,
    rank: int | None,
) -> None:
    """Each run is its times, its coefficients, and the squared length of what those leave out."""
    alignment = group.regime.alignment
    assert alignment is not None
    samples = alignment.samples([times for times, _, _ in runs], group.clocks)
    aligned, lost = [], []
    for (times, coefficients, outside), clock in zip(runs, group.clocks, strict=True):
        aligned.append(alignment.resample(times, coefficients, clock, samples))
        known = alignment.covers(times) | alignment.by_phase
        missed = coefficients[known] - alignment.play(aligned[-1], clock, times[known])
        lost.append(np.sum(missed**2) / len(missed) + outside.mean())
    trajectories = np.array(aligned)
    centre = pod.mean + trajectories.mean(axis=(0, 1)) @ pod.modes
    size = float(centre @ centre + trajectories.var(axis=(0, 1)).sum())
    fitted, group.scores[name], check = fit_trajectories(
        group.inputs, trajectories, methods, rank, np.array(lost), size
    )
    group.left_out[name] = check
    group.regime.quantities[name] = QuantityModel(
        fitted,
        _pattern(check.trajectories - trajectories, pod.modes),
        math.sqrt(trajectories.var(axis=1).sum(axis=1).mean()),
        math.sqrt(np.mean([alignment.cycle_to_cycle(run) for run in trajectories])),
    )


def _pattern(residuals: Array, modes: Array) -> Array:
    """The root mean square of the errors at each value, every run counting alike, to length 1."""
    sizes = np.linalg.norm(residuals, axis=(1, 2))
    rows = (residuals[sizes > 0] / sizes[sizes > 0, None, None]).reshape(-1, len(modes))
    strengths, directions = gram_spectrum(rows.T @ rows)
    squares = np.zeros(modes.shape[1])
    for first in range(0, len(strengths), 64):
        part = (directions * strengths)[:, first : first + 64].T.astype(np.float32) @ modes
        squares += np.sum(part**2, axis=0)
    return np.sqrt(squares / (squares.sum() or 1))
