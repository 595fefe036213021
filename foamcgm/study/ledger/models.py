"""Finds a study's models by name. Needs no NumPy."""

from pathlib import Path

from foamcgm.errors import FoamcgmError, suggest
from foamcgm.study import store
from foamcgm.study.ledger.freshness import Freshness
from foamcgm.study.workspace import Caseless, Workspace, listed


def model_folder(study: Path, name: str) -> Path:
    return study / "models" / store.checked_name(name, "model")


def names_of(study: Path, surrogates: bool) -> list[str]:
    """Of the surrogates, or of the generators; the latest last."""
    paths = [study / "models" / name / "model.json" for name in store.names_in(study / "models")]
    paths = [p for p in paths if (store.read_manifest(p)["kind"] == "surrogate") == surrogates]
    return [path.parent.name for path in sorted(paths, key=lambda path: path.stat().st_mtime_ns)]


def claim(study: Path, name: str, surrogate: bool) -> Path:
    """The folder for a new model, which may replace one of its own sort only."""
    if name in names_of(study, not surrogate) or name in ("ffd", "none"):
        raise FoamcgmError(f"'{name}' names something else already. Choose another --name.")
    return model_folder(study, name)


def find_surrogate(workspace: Workspace, name: str | None, use_stale: bool) -> Path:
    """By default, the one fitted last."""
    known = names_of(workspace.folder, surrogates=True)
    if not known:
        raise FoamcgmError("the study has no surrogate. Fit one with `foamcgm fit`.")
    if name is not None and name not in known:
        raise FoamcgmError(f"no surrogate '{name}'. {suggest(name, known, 'The study has')}")
    folder = model_folder(workspace.folder, name or known[-1])
    changes = Freshness(workspace).model_changes(store.read_manifest(folder / "model.json"))
    if changes and not use_stale:
        raise FoamcgmError(
            f"the surrogate '{folder.name}' is stale: {listed(changes)} changed since its runs. "
            "Undo the change, run and fit again, or pass --use-stale."
        )
    return folder


def find_generator(workspace: Workspace, name: str | None) -> Path:
    """By default, the one trained last."""
    known = names_of(workspace.folder, surrogates=False)
    if not known or name not in (None, *known):
        raise FoamcgmError(
            f"no generator '{name or ''}'. {suggest(name or '', known, 'The study has')} Train one "
            "with `foamcgm train`."
        )
    folder = model_folder(workspace.folder, name or known[-1])
    manifest = store.read_manifest(folder / "model.json")
    if bool(manifest["surface"]) != isinstance(workspace, Caseless):
        where = "without a case" if manifest["surface"] else "in a case"
        raise FoamcgmError(
            f"the generator '{folder.name}' was trained {where}. Train it again here."
        )
    if changes := changes_of(Freshness(workspace), manifest):
        raise FoamcgmError(
            f"the generator '{folder.name}' is stale: {listed(changes)} changed since it was "
            "trained. Undo the change, or train it again."
        )
    return folder


def changes_of(freshness: Freshness, manifest: store.Manifest) -> list[str]:
    """What makes a model stale. A generator knows of shapes only."""
    changes = freshness.model_changes(manifest)
    if manifest["kind"] == "surrogate":
        return changes
    return [key for key in changes if not key.lower().startswith("parameters")]
