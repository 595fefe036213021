"""Brings a manifest of an earlier format up to today's, in memory. Its file stays as it is."""

from collections.abc import Callable
from typing import Any

from foamcgm.study import store
from foamcgm.study.manifests.models import SurrogateManifest
from foamcgm.study.manifests.runs import RunMarker

Stored = dict[str, Any]  # a manifest as JSON has it


def upgraded(stored: Stored, kind: type, version: int) -> Stored:
    if version < 1:
        raise ValueError(f"there is no format {version}")
    for earlier in range(version, store.FORMAT):
        if migrate := MIGRATIONS[earlier].get(kind):
            migrate(stored)
    return stored


def _marker_from_1(marker: Stored) -> None:
    marker.update(marker.pop("facts"))


def _surrogate_from_1(model: Stored) -> None:
    def held_out(test: Stored) -> Stored:
        return {"error": test["test_error"], "coverage": test["test_coverage"]}

    options = model.setdefault("options", {})
    options["preset"] = "paper" if options.pop("paper", False) else "default"
    options["use_stale"] = bool(options.get("use_stale"))
    options["test"] = model.pop("test", [])
    for entry in [*model["outputs"].values(), *model["fields"].values()]:
        if "test" in entry:
            entry["test"] = held_out(entry["test"])
    if flow := model.get("unsteady"):
        flow["test"] = {name: held_out(test) for name, test in flow.get("test", {}).items()}
        for regime in flow["regimes"]:
            regime["outputs"] = model.pop(f"outputs.{regime['name']}", {})
            regime["quantities"] = {
                name: {"score": entry["score"], **entry["sizes"]}
                for name, entry in regime.pop("courses").items()
            }


def _surrogate_from_4(model: Stored) -> None:
    model["layout"], unknown = (
        1,
        dict.fromkeys(["error", "truncation", "regression", "relative"], 0),
    )
    for regime in model["unsteady"]["regimes"] if model.get("unsteady") else ():
        regime["clock"] = [{"method": method, "rank": 1, **unknown} for method in regime["clock"]]


# By the format that they start from. A kind that is not listed did not change.
MIGRATIONS: dict[int, dict[type, Callable[[Stored], None]]] = {
    1: {RunMarker: _marker_from_1, SurrogateManifest: _surrogate_from_1},
    2: {},  # the fingerprints of its runs are judged in ledger/earlier_formats.py
    3: {},  # its runs' morphs are judged in runs/earlier_morphs.py
    4: {SurrogateManifest: _surrogate_from_4},
}
