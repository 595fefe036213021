"""The study's JSON files as typed records. This is the one place that decodes or encodes them.

Needs no NumPy. The text goes through `json`, since msgspec's own parser knows no nan.
"""

import json
from collections.abc import Callable
from pathlib import Path

import msgspec

from foamcgm.errors import FoamcgmError, shown
from foamcgm.study import store
from foamcgm.study.manifests.migrations import Stored, upgraded
from foamcgm.study.manifests.models import (
    MODEL_FILE,
    SURROGATE,
    GeneratorManifest,
    SurrogateManifest,
)
from foamcgm.study.manifests.sets import SetManifest

REMOVE_FOLDER = "Remove its folder."
SAMPLE_AGAIN = "Remove its folder, and repeat the command that made the set; its runs are kept."
# From the parser, a migration, the decoder, or a record's own checks.
DAMAGE = (ValueError, KeyError, TypeError, AttributeError, msgspec.ValidationError, FoamcgmError)


def read_manifest[T](path: Path | str, kind: type[T], advice: str = REMOVE_FOLDER) -> T:
    """`advice` ends the message if the file is damaged."""
    return _read(path, lambda _: kind, advice)


def read_model_manifest(folder: Path) -> SurrogateManifest | GeneratorManifest:
    def kind_of(stored: Stored) -> type[SurrogateManifest | GeneratorManifest]:
        return SurrogateManifest if stored["kind"] == SURROGATE else GeneratorManifest

    return _read(folder / MODEL_FILE, kind_of, REMOVE_FOLDER)


def write_manifest(path: Path, record: object) -> None:
    stored = {"format": store.FORMAT, **as_stored(record)}
    store.write_file(path, json.dumps(stored, indent=1).encode())


def as_stored(record: object) -> Stored:
    return msgspec.to_builtins(record, enc_hook=lambda numpy_scalar: numpy_scalar.item())


def _read[T](path: Path | str, kind_of: Callable[[Stored], type[T]], advice: str) -> T:
    try:
        with open(path, "rb") as stream:  # noqa: PTH123 (`status` passes 10,000 plain strings)
            stored = json.load(stream)
        version = int(stored["format"])
        if version <= store.FORMAT:
            kind = kind_of(stored)
            # Not strict: options are stored as Python callers gave them, such as 30.0 for 30.
            return msgspec.convert(upgraded(stored, kind, version), kind, strict=False)
    except DAMAGE as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise FoamcgmError(f"{shown(Path(path))} is damaged ({cause}). {advice}") from None
    raise FoamcgmError(
        f"{shown(Path(path))} has format {version}, and this foamcgm reads up to {store.FORMAT}. "
        "Upgrade foamcgm."
    )


def read_set_manifest(path: Path) -> SetManifest:
    return read_manifest(path, SetManifest, SAMPLE_AGAIN)
