"""model.json, of a generator or of a surrogate."""

from dataclasses import dataclass, field

from foamcgm.rom.score import HeldOutScore, Score
from foamcgm.study.manifests.runs import RunInputs
from foamcgm.study.options import FitOptions
from foamcgm.study.results.designs import GeneratorQuality
from foamcgm.study.results.settling import Doubts
from foamcgm.study.results.unsteady import RunScore
from foamcgm.study.store.fingerprints import Fingerprint

MODEL_FILE = "model.json"
SURROGATE = "surrogate"
LAYOUT = 2


@dataclass(frozen=True, kw_only=True)
class ModelManifest:
    kind: str  # surrogate, or the kind of generator
    identity: str
    summary: str
    sets: dict[str, str]  # the identity of each that it learnt from
    inputs: Fingerprint  # of the settings that those were sampled with


@dataclass(frozen=True, kw_only=True)
class SurfaceRecord:
    """Of a generator that has no case."""

    solids: list[str]
    preserve: list[str]


@dataclass(frozen=True, kw_only=True)
class GeneratorManifest(ModelManifest):
    latent: int
    seed: int
    paper: bool
    epochs: int | None
    shapes: int
    dimensions: int
    seconds: float
    files: list[str]  # the surfaces that it learnt from
    surface: SurfaceRecord | None
    quality: GeneratorQuality


@dataclass(frozen=True, kw_only=True)
class Range:
    low: float
    high: float
    logarithmic: bool


@dataclass(frozen=True, kw_only=True)
class DomainRecord:
    """See Domain."""

    parameters: dict[str, Range]
    patches: list[str]
    families: list[str]
    variables: list[str]
    origin: str = ""  # of the shapes that those variables are of


@dataclass(frozen=True, kw_only=True)
class QuantityRecord:
    """The surrogate of one field or output."""

    score: Score
    bounds: tuple[float | None, float | None]
    test: HeldOutScore | None = None


@dataclass(frozen=True, kw_only=True)
class FieldRecord(QuantityRecord):
    components: int
    left_out: list[str] = field(default_factory=list)  # runs whose length sets this field apart


@dataclass(frozen=True, kw_only=True)
class OutputRecord(QuantityRecord):
    solved: list[float]  # in each run
    uncertainty: float = 0.0  # of those values, for want of settling


@dataclass(frozen=True, kw_only=True)
class AlignmentRecord:
    """See rom.unsteady.alignment."""

    by_phase: bool
    start: float
    end: float
    step: float
    period: float | None
    frequency_error: float = 0.0


@dataclass(frozen=True, kw_only=True)
class HistoryRecord:
    """One quantity in one regime; see rom.unsteady.flow."""

    score: Score
    fluctuation: float
    cycle_to_cycle: float


@dataclass(frozen=True, kw_only=True)
class RegimeRecord:
    name: str
    runs: list[int]
    alignment: AlignmentRecord | None
    clock: list[Score]  # of the frequency and the phase
    origin: float = 0.0
    quantities: dict[str, HistoryRecord]
    # If there are other regimes:
    outputs: dict[str, OutputRecord] = field(default_factory=dict)
    fields: dict[str, FieldRecord] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class FlowRecord:
    regimes: list[RegimeRecord]
    scales: dict[str, float]  # of the outputs' histories
    scores: list[RunScore]
    test: dict[str, HeldOutScore] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class SurrogateManifest(ModelManifest):
    options: FitOptions
    runs: list[str]  # SET/ID
    left_out: int = 0  # designs of its sets that had failed or were not run
    doubts: Doubts = field(default_factory=Doubts)
    records: list[RunInputs]  # the different ones among its runs
    times: list[float]  # of its first run
    layout_parameters: dict[str, float]  # of that run, whose boundary conditions it keeps
    domain: DomainRecord
    fields: dict[str, FieldRecord]
    outputs: dict[str, OutputRecord]
    unsteady: FlowRecord | None = None
    beyond: list[str] = field(default_factory=list)  # test runs that `predict` would refuse
    two_valued: list[str] = field(default_factory=list)  # parameters with no run between
    layout: int = LAYOUT  # of its arrays; see surrogates/earlier_files.py
