"""What the commands return."""

from dataclasses import dataclass, field
from pathlib import Path


class Result:
    @property
    def ok(self) -> bool:
        """Whether all that was asked is done; the command's exit status follows it."""
        return True


@dataclass(frozen=True)
class SetUp(Result):
    version: str
    project: Path
    programs: Path
    managed: bool  # installed by foamcgm


@dataclass(frozen=True)
class Initialised(Result):
    case: Path
    settings: Path
    written: bool
    patches: dict[str, str] = field(default_factory=dict)
    chosen: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class ShapeCheck:
    patches: list[str]
    surface_points: int  # that move
    mesh_points: int
    variables: int
    freedom: int
    residuals: dict[str, float]
    amplitude: float
    largest_amplitude: float
    non_orthogonality: tuple[float, float]  # unmorphed, and of the worst extreme shape
    skewness: tuple[float, float]
    tried: int
    faults: list[str]


@dataclass(frozen=True)
class Checked(Result):
    cells: int
    shape: ShapeCheck | None
    parameters: dict[str, float]  # as the case has them
    problems: list[str]
    notes: list[str]

    @property
    def ok(self) -> bool:
        return not self.problems


@dataclass(frozen=True)
class Sampled(Result):
    name: str
    count: int
    folder: Path
    parameters: list[str]
    residuals: dict[str, float]  # the largest relative error of each constraint


@dataclass(frozen=True)
class Morphed(Result):
    design: str | None  # None when restored
    mesh: Path
    parameters: dict[str, float]  # of the design; `morph` does not set them


@dataclass(frozen=True)
class Run:
    id: str
    # done, prepared, pending or stale; or, for a failure, rejected, crashed, diverged,
    # unconverged, timeout or incomplete
    state: str
    reason: str = ""
    log: str | None = None  # relative to the case
    outputs: dict[str, float] = field(default_factory=dict)
    drifts: dict[str, float] = field(default_factory=dict)
    seconds: float = 0.0
    residual: float | None = None  # the largest, in the last step

    @property
    def remark(self) -> str:
        return (
            self.state
            + f": {self.reason}" * bool(self.reason)
            + f" See {self.log}" * bool(self.log)
        )


@dataclass(frozen=True)
class Runs(Result):
    name: str
    runs: list[Run]
    worked_on: int  # the others were finished before
    folder: Path

    @property
    def ok(self) -> bool:
        return all(run.state in ("done", "prepared") and not run.reason for run in self.runs)


@dataclass(frozen=True)
class Detached(Result):
    name: str
    pid: int
    log: Path


@dataclass(frozen=True)
class SetStatus:
    name: str
    designs: int
    done: int
    failed: int
    stale: int
    running: int
    pending: int
    predicted: int
    design_changes: list[str]  # the keys and files whose change made each stale
    run_changes: list[str]
    prediction_changes: list[str]
    failures: list[Run]


@dataclass(frozen=True)
class ModelStatus:
    name: str
    kind: str
    summary: str
    changes: list[str]


@dataclass(frozen=True)
class Status(Result):
    case: Path
    cells: int | None
    mesh_changes: list[str]
    sets: list[SetStatus]
    models: list[ModelStatus]


@dataclass(frozen=True)
class Cleaned(Result):
    folders: int
    bytes: int


@dataclass(frozen=True)
class Quantity:
    """Errors by cross-validation. All but `relative` are fractions of the spread of the data."""

    name: str
    kind: str  # field or output
    method: str
    rank: int
    error: float
    truncation: float
    regression: float
    relative: float
    tried: dict[str, float]
    useless: bool  # no better than the mean
    test_error: float | None = None
    test_coverage: float | None = None  # the share of test values inside their 90% interval


@dataclass(frozen=True)
class RunScore:
    """An unsteady run against its prediction. Errors are fractions; rom.measures defines them."""

    run: str  # SET/ID
    role: str  # "left out" of the runs learnt from, or "test"
    parameters: dict[str, float]
    enclosed: bool  # by the runs that predicted it; if not, this is extrapolation
    # For each field: l2, fluctuation, average, point, peak_to_peak and frequency.
    fields: dict[str, dict[str, float | None]]
    outputs: dict[str, list[float]]  # the statistic of the solved history, and of the predicted
    shift: float | None  # in time, fitted to the run before scoring, if runs are aligned by phase
    unshifted: float | None  # the l2 of the velocity without it


@dataclass(frozen=True)
class RegimeSummary:
    name: str  # periodic, decaying or irregular
    runs: list[str]
    aligned_by: str | None  # time or phase; None if it has too few runs to learn from
    window: list[float]
    period: float | None  # if all its runs have the same
    quantities: list[Quantity]


@dataclass(frozen=True)
class Fitted(Result):
    name: str
    folder: Path
    sets: list[str]
    runs: int
    left_out: int  # designs of those sets that failed or are not run
    quantities: list[Quantity]
    regimes: list[RegimeSummary] = field(default_factory=list)  # of unsteady runs
    scores: list[RunScore] = field(default_factory=list)

    def __getitem__(self, name: str) -> Quantity:
        return {quantity.name: quantity for quantity in self.quantities}[name]


@dataclass(frozen=True)
class PredictedDesign:
    id: str
    outputs: dict[str, float]
    deviations: dict[str, float]
    outside: str | None  # why it is an extrapolation
    mesh_fault: str | None
    # Of an unsteady prediction:
    times: list[float] = field(default_factory=list)
    period: float | None = None
    errors: dict[str, float] = field(default_factory=dict)  # expected, over the fluctuation


@dataclass(frozen=True)
class Predicted(Result):
    name: str
    model: str
    folder: Path
    view: Path | None  # a file to open in ParaView
    designs: list[PredictedDesign]
    useless: list[str]  # quantities that the surrogate knows no better than their mean

    @property
    def ok(self) -> bool:
        return not any(design.mesh_fault for design in self.designs)


@dataclass(frozen=True)
class Sensitivity:
    output: str
    dimension: int
    uncertainty: float  # the sine of the angle by which bootstrap replicates turn the subspace
    eigenvalues: list[float]
    bounds: list[list[float]]  # the least and the most of each over the replicates
    surface_error: float  # of a response surface on the active coordinates, over the spread
    parameters: dict[str, float]  # the change of each for one step along the first direction


@dataclass(frozen=True)
class Sensitivities(Result):
    folder: Path
    outputs: list[Sensitivity]
