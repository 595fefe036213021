"""Finds a study's models by name. Needs no NumPy."""

from pathlib import Path

from foamcgm.errors import FoamcgmError, listed, suggest
from foamcgm.study import store
from foamcgm.study.ledger import latest
from foamcgm.study.ledger.freshness import Freshness
from foamcgm.study.manifests import read_manifest, read_model_manifest, write_manifest
from foamcgm.study.manifests.models import (
    MODEL_FILE,
    GeneratorManifest,
    ModelManifest,
    SurrogateManifest,
)
from foamcgm.study.options import FFD, NO_SHAPE
from foamcgm.study.workspace import Caseless, Workspace


def model_folder(study: Path, name: str) -> Path:
    return study / "models" / store.checked_name(name, "model")


def surrogate_names(study: Path) -> list[str]:
    """The latest last."""
    return _names(study, SurrogateManifest)


def generator_names(study: Path) -> list[str]:
    """The latest last."""
    return _names(study, GeneratorManifest)


def _names(study: Path, kind: type[ModelManifest]) -> list[str]:
    names = latest.in_order(study, "models")
    return [n for n in names if isinstance(read_model_manifest(study / "models" / n), kind)]


def generator_manifest(folder: Path) -> GeneratorManifest:
    return read_manifest(folder / MODEL_FILE, GeneratorManifest)


def claim(study: Path, name: str, surrogate: bool) -> Path:
    """The folder for a new model, which may replace one of its own sort only."""
    others = generator_names(study) if surrogate else surrogate_names(study)
    if name in [*others, FFD, NO_SHAPE]:
        raise FoamcgmError(f"'{name}' names something else already. Choose another --name.")
    return model_folder(study, name)


def find_surrogate(workspace: Workspace, name: str | None, use_stale: bool | None) -> Path:
    """By default, the one fitted last. `use_stale` is None for a command without that option."""
    known = surrogate_names(workspace.folder)
    if not known:
        raise FoamcgmError("the study has no surrogate. Fit one with `foamcgm fit`.")
    if name is not None and name not in known:
        raise FoamcgmError(f"no surrogate '{name}'. {suggest(name, known, 'The study has')}")
    folder = model_folder(workspace.folder, name or known[-1])
    changes = Freshness(workspace).model_changes(read_model_manifest(folder))
    if changes and not use_stale:
        raise FoamcgmError(
            f"the surrogate '{folder.name}' is stale: {listed(changes)} changed since its runs. "
            "Undo the change, or run and fit again."
            + ("" if use_stale is None else " Or pass --use-stale.")
        )
    return folder


def find_generator(workspace: Workspace, name: str | None) -> Path:
    """By default, the one trained last."""
    known = generator_names(workspace.folder)
    if not known or name not in (None, *known):
        raise FoamcgmError(
            f"no generator '{name or ''}'. {suggest(name or '', known, 'The study has')} Train one "
            "with `foamcgm train`."
        )
    folder = model_folder(workspace.folder, name or known[-1])
    manifest = generator_manifest(folder)
    if bool(manifest.surface) != isinstance(workspace, Caseless):
        where = "without a case" if manifest.surface else "in a case"
        raise FoamcgmError(
            f"the generator '{folder.name}' was trained {where}. Train it again here."
        )
    if changes := Freshness(workspace).model_changes(manifest):
        raise FoamcgmError(
            f"the generator '{folder.name}' is stale: {listed(changes)} changed since it was "
            "trained. Undo the change, or train it again."
        )
    return folder


def finish(study: Path, name: str, partial: Path, manifest: ModelManifest) -> None:
    """The last step in writing a model, before its folder takes its name."""
    write_manifest(partial / MODEL_FILE, manifest)
    latest.record(study, "models", name)
