"""The manifests of the study as a whole, and of its mesh."""

from dataclasses import dataclass, field

from foamcgm.study.store.fingerprints import Fingerprint

REFERENCE_FILE = "reference.json"
FROZEN = "frozen"
PREPARATION_FILE, PROOF_FILE, UPGRADE_FILE = "preparation.json", "proof.json", "upgrade.json"
MORPH_FILE, SURVEY_FILE = "morph.json", "survey.json"


@dataclass(frozen=True, kw_only=True)
class ReferenceManifest:
    """reference/reference.json"""

    cells: int
    topology: str
    carried: list[str]  # the files that runs take from the reference, and not from the case
    upgraded: bool = False  # false until runs of formats 1 and 2 have been looked over
    surveyed: bool = False  # and those of format 3 and before, whose morph held no landmarks
    # Of formats 1 and 2, which had no Preparation:
    copied: bool = False  # from the case's own mesh, and not made by the meshing steps
    stamps: dict[str, list[int]] = field(default_factory=dict)  # if copied
    files: list[str] = field(default_factory=list)  # that meshing read
    inputs: Fingerprint = field(default_factory=dict)  # of those files, and of the steps


@dataclass(frozen=True, kw_only=True)
class MorphManifest:
    """morphed/morph.json"""

    design: str
    digests: list[str]  # of the last points files that `morph` wrote


@dataclass(frozen=True, kw_only=True)
class LatestManifest:
    """latest.json"""

    order: dict[str, list[str]]  # the names in `designs` and in `models`, the latest last


@dataclass(frozen=True, kw_only=True)
class MeshCall:
    """A program that made the mesh. Given the same again, it need not run."""

    words: list[str]
    read: Fingerprint


@dataclass(frozen=True, kw_only=True)
class Preparation:
    """frozen/preparation.json: what was seen when the case's scripts were run."""

    inputs: Fingerprint  # of all that this rests on
    mesh_inputs: list[str] = field(default_factory=list)  # the keys that the mesh came from
    mesh_calls: list[MeshCall] = field(default_factory=list)  # if they made the study's mesh
    skippable: bool = False  # whether the mesh is all that is kept of those calls
    stamps: dict[str, list[int]]  # of the case's own mesh; while they hold, it is not read
    own_mesh: bool  # the study has the case's own mesh, and not one that the steps made
    spare_inputs: Fingerprint  # that would make the mesh anew if the case lost its own
    in_parallel: bool = False  # the script meshes in parallel, and so a little differently
    # A run's files, where they are not the case's own files of the same name:
    start: str
    copies: dict[str, str] = field(default_factory=dict)  # another of the case's files
    made: dict[str, str] = field(default_factory=dict)  # a file in frozen/files
    removed: list[str] = field(default_factory=list)
    # And what is done with them:
    steps: list[str] = field(default_factory=list)
    solver: str = ""
    left_out: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    fault: str = ""  # why such a run is not the case's own
    measures_mesh: str = ""  # how the steps come to hold for the unmorphed shape only
    complete: bool = True  # False if the solver failed before all was seen
    compared: bool = False  # whether a run's first steps were set beside the script's
    refused: str = ""  # a digest of the last inputs that made another mesh


@dataclass(frozen=True, kw_only=True)
class Proof:
    """frozen/proof.json: what trials of the first steps have shown."""

    inputs: Fingerprint  # of what the steps read and look for
    settings: Fingerprint
    solving: list[int]  # for each run of a solver, the step that it is in
    every_step: list[str]  # function objects that are made to write a row at each step
    effects: dict[str, list[str]]  # the entries that each parameter changes
    averaged: list[str] = field(default_factory=list)  # the fields that the solver can average
    executed: list[str] = field(default_factory=list)  # at each step, for an output's field


@dataclass(frozen=True, kw_only=True)
class FrozenManifest:
    """frozen/KEY.json: a case that runs are cloned from."""

    files: dict[str, str]  # each one's name in frozen/files
    twins: dict[str, list[str]]  # names of one and the same file of the case
    start: str
    steps: list[str]
    solver: str
    environment: dict[str, str]  # the variables that the steps name
    proof: Proof


@dataclass(frozen=True, kw_only=True)
class Upgrade:
    """frozen/upgrade.json: how runs of formats 1 and 2 are judged from now on."""

    before: Fingerprint  # the case, as those formats describe it
    after: Fingerprint  # the same case
    touched: dict[str, list[str]]  # by a set's identity: in what its runs are not that case


@dataclass(frozen=True, kw_only=True)
class Survey:
    """frozen/survey.json: what the case ties to places in the mesh, besides its zones."""

    inputs: Fingerprint  # of what the steps read and look for
    settings: Fingerprint
    whole: bool  # False while only the steps before the solver have been tried
    landmarks: list[tuple[str, str]]  # the kind and name of each
    arrays: str  # the file in frozen/files with their faces and cells
    fields: list[str]  # the files of the fields on cells that are not uniform
    filling: dict[str, int]  # for a field that a step gives a surface, the number of that step
