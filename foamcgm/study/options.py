"""What each command can be asked. Every default stands here, for Python and the command line.

A command's arguments come first, and its options are keywords. Needs no NumPy.
"""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields

from foamcgm import plugins
from foamcgm.errors import FoamcgmError

PathLike = str | os.PathLike[str]
Assignments = Mapping[str, float | Sequence[float]]

FFD, NO_SHAPE = "ffd", "none"  # the origins of shapes that are no generator
AUTO, NO_GRADIENTS = "auto", "none"
SIZES = ("small", "paper")
PRESETS = ("default", "paper")
EXPORTS = ("stl", "obj")
INPUTS = ("shape", "variables")
USUAL_SET = "train"
USUAL_OPTIMUM = "optimum"
USUAL_COUNT = 20
USUAL_LATENT = 10
USUAL_BATCH = 4
MOST_DESIGNS = 100_000
MOST_RUNS = 10_000


@dataclass(frozen=True)
class Options:
    def __post_init__(self) -> None:
        for option in fields(self):
            given = getattr(self, option.name)
            if isinstance(option.default, bool):
                object.__setattr__(self, option.name, bool(given))
            elif option.default == ():
                object.__setattr__(self, option.name, _words(given))
        self.check()

    def check(self) -> None:
        """Refuses what is wrong in any case."""


@dataclass(frozen=True, kw_only=True)
class SurfaceOptions(Options):
    """Shapes that are given as files."""

    surfaces: PathLike | None = None
    reference: PathLike | None = None
    preserve: Sequence[str] = ()

    def check(self) -> None:
        if (self.reference or self.preserve) and not self.surfaces:
            raise FoamcgmError("--reference and --preserve go with --surfaces.")


@dataclass(frozen=True, kw_only=True)
class SolverOptions(Options):
    jobs: int = 1
    runner: str = "local"


@dataclass(frozen=True)
class InitOptions(Options):
    patches: Sequence[str] = ()
    _: KW_ONLY
    template: str | None = None
    size: str = SIZES[0]
    surface: PathLike | None = None
    script: str | None = None

    def check(self) -> None:
        if self.template is None and (self.surface or self.size != SIZES[0]):
            raise FoamcgmError("--size and --surface go with --template.")
        if self.template is not None and (self.patches or self.script):
            raise FoamcgmError(
                "a template has its own patches and steps. Leave out --patch and --script."
            )


@dataclass(frozen=True)
class SampleOptions(SurfaceOptions):
    n: int | None = None
    _: KW_ONLY
    name: str = USUAL_SET
    seed: int = 0
    origin: str = FFD
    values: Assignments | None = None
    table: PathLike | None = None
    export: str | None = None
    overwrite: bool = False

    def check(self) -> None:
        super().check()
        if (self.n is not None and not 1 <= self.n <= MOST_DESIGNS) or self.seed < 0:
            raise FoamcgmError(f"a set has 1 to {MOST_DESIGNS} designs, and a seed of 0 or more.")
        if self.export not in (None, *EXPORTS):
            raise FoamcgmError(f"cannot export as '{self.export}'. Choose stl or obj.")
        if self.surfaces and self.origin != FFD:
            raise FoamcgmError("take the shapes from one place: drop --from or --surfaces.")


@dataclass(frozen=True)
class TrainOptions(SurfaceOptions):
    kind: str
    on: Sequence[str] = ()
    _: KW_ONLY
    name: str | None = None
    latent: int | None = None
    epochs: int | None = None
    seed: int = 0
    preset: str = PRESETS[0]

    @property
    def paper(self) -> bool:
        return self.preset == "paper"

    def check(self) -> None:
        super().check()
        _check_preset(self.preset)
        if self.seed < 0 or any(n is not None and n < 1 for n in (self.latent, self.epochs)):
            raise FoamcgmError("--latent and --epochs are 1 or more, and --seed is 0 or more.")
        if self.surfaces and self.on:
            raise FoamcgmError("learn from sets or from surfaces: drop --on or --surfaces.")


@dataclass(frozen=True)
class CompareOptions(Options):
    first: str
    second: str
    _: KW_ONLY
    use_stale: bool = False


@dataclass(frozen=True)
class MorphOptions(Options):
    design: str | None = None
    _: KW_ONLY
    restore: bool = False
    use_stale: bool = False

    def check(self) -> None:
        if self.restore == (self.design is not None):
            raise FoamcgmError("name a design, such as train/0007, or pass --restore.")


@dataclass(frozen=True)
class RunOptions(SolverOptions):
    name: str | None = None
    _: KW_ONLY
    only: Sequence[str | int] = ()
    prepare_only: bool = False
    collect_only: bool = False
    retry_failed: bool = False
    redo_stale: bool = False
    use_stale: bool = False
    from_prediction: bool = False
    gradients: Sequence[str] = ()
    damped: bool = False
    detach: bool = False

    def check(self) -> None:
        if self.jobs < 1:
            raise FoamcgmError("the number of jobs must be 1 or more.")
        if self.prepare_only and self.collect_only:
            raise FoamcgmError("--prepare-only and --collect-only exclude each other.")
        if self.gradients and (self.prepare_only or self.collect_only):
            raise FoamcgmError("--gradients solves. Drop --prepare-only or --collect-only.")


@dataclass(frozen=True)
class ImportOptions(Options):
    cases: Sequence[PathLike]
    _: KW_ONLY
    name: str = "imported"
    overwrite: bool = False
    use_stale: bool = False


@dataclass(frozen=True)
class FitOptions(Options):
    on: Sequence[str] = ()
    _: KW_ONLY
    test: Sequence[str] = ()
    name: str = "surrogate"
    method: str = "auto"
    rank: int | None = None
    inputs: str = INPUTS[0]
    preset: str = PRESETS[0]
    use_stale: bool = False
    memory: float | None = None

    @property
    def paper(self) -> bool:
        return self.preset == "paper"

    def check(self) -> None:
        _check_preset(self.preset)
        if self.inputs not in INPUTS or (self.rank is not None and self.rank < 1):
            raise FoamcgmError(
                f"the inputs are one of {', '.join(INPUTS)}, and the rank is 1 or more."
            )


@dataclass(frozen=True)
class PredictOptions(Options):
    name: str | None = None
    _: KW_ONLY
    model: str | None = None
    values: Assignments | None = None
    only: Sequence[str | int] = ()
    times: str | Sequence[float] | None = None
    outputs_only: bool = False
    extrapolate: bool = False
    use_stale: bool = False
    memory: float | None = None


@dataclass(frozen=True)
class SensitivityOptions(Options):
    outputs: Sequence[str] = ()
    _: KW_ONLY
    model: str | None = None
    use_stale: bool = False


@dataclass(frozen=True, kw_only=True)
class SearchOptions(SolverOptions):
    """Of the commands that choose designs and solve them in rounds."""

    n: int
    batch: int | None = None
    origin: str = FFD
    model: str | None = None
    seed: int = 0

    def check(self) -> None:
        counts = self.n, self.jobs, 1 if self.batch is None else self.batch
        if min(counts) < 1 or self.n > MOST_RUNS or self.seed < 0:
            raise FoamcgmError(
                f"-n is 1 to {MOST_RUNS}, --batch and --jobs are 1 or more, and --seed 0 or more."
            )
        plugins.load("runner", self.runner)


@dataclass(frozen=True)
class RefineOptions(SearchOptions):
    n: int = 8
    _: KW_ONLY
    target: float | None = None
    quantities: Sequence[str] = ()

    def next_batch(self, spent: int) -> int:
        return min(self.batch or max(self.jobs, USUAL_BATCH), self.n - spent)

    def check(self) -> None:
        super().check()
        if self.target is not None and not self.target > 0:
            raise FoamcgmError("the target is an error over the spread, above 0, such as 0.05.")


@dataclass(frozen=True, kw_only=True)
class OptimizeOptions(SearchOptions):
    n: int = 20
    minimize: Sequence[str] = ()
    maximize: Sequence[str] = ()
    limits: Sequence[str] = ()
    values: Mapping[str, float] | None = None
    vary: Sequence[str] = ()
    name: str = USUAL_OPTIMUM
    mesh: PathLike | None = None
    no_confirm: bool = False
    gradients: str = AUTO

    @property
    def at_once(self) -> int:
        """Runs: enough to keep the jobs busy. A candidate is better for knowing the last."""
        return self.batch or max(self.jobs, 1 if self.runner == "local" else USUAL_BATCH)

    def check(self) -> None:
        super().check()
        if self.gradients not in (AUTO, NO_GRADIENTS):
            raise FoamcgmError(f"--gradients is {AUTO} or {NO_GRADIENTS}.")
        if self.mesh and self.no_confirm:
            raise FoamcgmError("--mesh is for confirming. Drop it, or --no-confirm.")


@dataclass(frozen=True)
class ConfirmOptions(SolverOptions):
    design: str = USUAL_OPTIMUM
    _: KW_ONLY
    mesh: PathLike | None = None

    def check(self) -> None:
        if self.jobs < 1:
            raise FoamcgmError("the number of jobs must be 1 or more.")
        plugins.load("runner", self.runner)


@dataclass(frozen=True)
class ExportOptions(Options):
    design: str = USUAL_OPTIMUM
    _: KW_ONLY
    to: PathLike
    surface: PathLike | None = None
    scale: float = 1.0
    split: bool = False
    force: bool = False
    overwrite: bool = False

    def check(self) -> None:
        if not 0 < self.scale < float("inf"):
            raise FoamcgmError("--scale is above zero, such as 0.001 for millimetres.")


@dataclass(frozen=True, kw_only=True)
class ReportOptions(Options):
    model: str | None = None
    png: bool = False


@dataclass(frozen=True, kw_only=True)
class ExploreOptions(Options):
    model: str | None = None
    origin: str | None = None
    port: int = 0


@dataclass(frozen=True)
class CleanOptions(Options):
    sets: Sequence[str] = ()
    _: KW_ONLY
    failed: bool = False
    earlier: bool = False
    everything: bool = False


def _words(given: Iterable[object] | None) -> tuple[str, ...]:
    """One name may be given without a list around it."""
    if given is None:
        return ()
    return (given,) if isinstance(given, str) else tuple(map(str, given))


def _check_preset(preset: str) -> None:
    if preset not in PRESETS:
        raise FoamcgmError(f"no preset '{preset}'. Choose {' or '.join(PRESETS)}.")
