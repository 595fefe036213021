"""The manifests of a set of designs, and of its predictions."""

from dataclasses import dataclass, field

import msgspec
from msgspec import UNSET, Struct, UnsetType

from foamcgm.study.store.fingerprints import Fingerprint

IMPORTED = "import"  # the origin of runs that foamcgm did not prepare
SET_FILE = "set.json"
TOLERANCES_FILE = "tolerances.json"
ADJOINTS_FILE = "adjoints.json"
PREDICTIONS_FILE = "predictions.json"


class Request(Struct, frozen=True, kw_only=True):
    """What a set was asked to be. Its keys enter the set's identity, so unset ones stay out."""

    origin: str = msgspec.field(name="from")  # the source of shapes, none or import
    given: str | UnsetType = UNSET  # a digest of the values that were not drawn
    # Of `sample`:
    count: int | UnsetType | None = UNSET
    seed: int | UnsetType = UNSET
    drawn: bool | UnsetType = UNSET  # whether all its shapes were drawn at random
    ranges: dict[str, list[float]] | UnsetType = UNSET  # of the parameters that were drawn
    files: list[str] | UnsetType = UNSET
    smooth: bool | UnsetType = UNSET  # true if a lattice's shapes were drawn so
    # Of `import`, `refine` and `optimize`:
    cases: list[str] | UnsetType = UNSET
    refines: str | UnsetType = UNSET  # a surrogate's identity
    goal: str | UnsetType = UNSET
    radius: float | UnsetType = UNSET  # of the trust region, unless these are start-up designs
    promise: float | UnsetType = UNSET  # the gain that was expected of its one objective
    strict: bool | UnsetType = UNSET  # true if it stepped from a design within the limits
    adjoints: int | UnsetType = UNSET  # solved since the round before
    # Of `confirm`:
    mesh: str | UnsetType = UNSET  # how the set's own mesh was made
    start: str | UnsetType = UNSET  # the set whose solution it starts from


@dataclass(frozen=True, kw_only=True)
class SetManifest:
    count: int
    identity: str
    patches: list[str]
    parameters: list[str]
    variables: list[str]
    request: Request
    inputs: Fingerprint  # of the settings' shape and parameters


@dataclass(frozen=True, kw_only=True)
class PredictionsManifest:
    model: str
    identity: str  # the model's
    count: int


@dataclass(frozen=True, kw_only=True)
class Tolerances:
    """designs/SET/tolerances.json: a run is continued while an output is less sure than this."""

    outputs: dict[str, float]
    extensions: int = 0  # how often a run is continued, however sure it is


@dataclass(frozen=True, kw_only=True)
class AdjointsSince:
    """designs/SET/adjoints.json: those that an optimisation has solved since this round."""

    solves: int
    # While more are being solved: their runs, and the solves that those had taken before.
    runs: list[str] = field(default_factory=list)
    before: int = 0


@dataclass(frozen=True, kw_only=True)
class Digests:
    """optimization/NAME/digests.json: the files as they were written, to tell the user's by."""

    files: dict[str, str]
