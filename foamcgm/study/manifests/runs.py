"""The records of runs and of batch jobs."""

from dataclasses import dataclass, field
from pathlib import Path

from foamcgm.geometry.mesh_quality import MeshQuality
from foamcgm.study import store
from foamcgm.study.options import RunOptions
from foamcgm.study.results.runs import DONE
from foamcgm.study.store.fingerprints import Fingerprint


@dataclass(frozen=True, kw_only=True)
class RunMarker:
    """In a run's own folder: what it was prepared from."""

    set: str  # its identity
    solve_inputs: Fingerprint
    quality: MeshQuality | None = None  # of a morphed mesh
    frozen: str | None = None  # the key of the case that it was cloned from
    seconds: float | None = None  # once foamcgm has solved it
    continuable: bool = False  # whether foamcgm has solved it, in steps that can be taken up again
    extensions: int = 0  # how often it has been continued past its endTime


@dataclass(frozen=True, kw_only=True)
class RunInputs:
    solve_inputs: Fingerprint
    collect_inputs: Fingerprint
    converged_at: float | None = None  # the time, if the case's own residualControl ended it


@dataclass(frozen=True, kw_only=True)
class Solution:
    """What collecting found."""

    times: list[float] = field(default_factory=list)
    fields: list[str] = field(default_factory=list)
    averaged: list[str] = field(default_factory=list)  # those that are means of late iterations
    moving: bool = False  # whether the mesh moves
    outputs: dict[str, float] = field(default_factory=dict)
    drifts: dict[str, float] = field(default_factory=dict)
    uncertainties: dict[str, float] = field(default_factory=dict)  # of those with a history
    drifting: list[str] = field(default_factory=list)  # the outputs that a longer run would change
    cancelled: list[str] = field(default_factory=list)  # those as good as zero; see Estimate
    residual: float | None = None  # the largest, in the last step
    converged_at: float | None = None


@dataclass(frozen=True, kw_only=True)
class RunRecord(RunMarker, RunInputs, Solution):
    """run.json, beside the snapshot of a run that has ended. A failed one has no solution."""

    state: str  # as in Run
    reason: str = ""
    log: str | None = None  # relative to the case
    unsettled: bool = False  # whether it failed only for want of more iterations

    def __post_init__(self) -> None:
        if self.done and not self.times:
            raise ValueError("the run is done and has no times")

    @property
    def done(self) -> bool:
        return self.state == DONE


@dataclass(frozen=True, kw_only=True)
class GradientRecord:
    """gradient.json: an attempt at one output's derivatives in one run."""

    output: str
    damped: bool
    laminar: bool = False
    reason: str = ""  # why there are none
    seconds: float | None = None  # if the adjoint solver was run


@dataclass(frozen=True, kw_only=True)
class Job:
    """jobs/SET/KEY.json"""

    key: str
    runner: str
    numbers: list[int]
    options: RunOptions
    frozen: str | None = None  # the key of the case that its runs are cloned from
    id: str | None = None  # the scheduler's

    def path(self, folder: Path, suffix: str = ".json") -> Path:
        return folder / f"{store.checked_name(self.key, 'job')}{suffix}"
