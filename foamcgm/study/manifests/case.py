"""The manifests of the study as a whole, and of its mesh."""

from dataclasses import dataclass, field

from foamcgm.study.store.fingerprints import Fingerprint

REFERENCE_FILE = "reference.json"
MORPH_FILE = "morph.json"


@dataclass(frozen=True, kw_only=True)
class ReferenceManifest:
    """reference/reference.json"""

    copied: bool  # from the case's own mesh, and not made by the meshing steps
    cells: int
    topology: str
    carried: list[str]  # the files that runs take from the reference, and not from the case
    stamps: dict[str, list[int]] = field(default_factory=dict)  # if copied; see Freshness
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
