"""An unsteady surrogate on disk: the folder `unsteady` of a model, and its part of model.json."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np

from foamcgm import plugins
from foamcgm.rom.alignment import Alignment
from foamcgm.rom.flow import Basis, Course, Flow, Regime
from foamcgm.rom.regressor import arrays_of
from foamcgm.rom.surrogate import Score
from foamcgm.rom.trajectories import Trajectories
from foamcgm.study.store import Manifest
from foamcgm.study.store.array_files import load_arrays, map_array, save_arrays

FOLDER = "unsteady"
OUTPUTS = "(outputs)"  # the quantity that holds all histories of outputs; no field has such a name
ARRAYS = ("mean", "patterns", "judged", "levels", "floor")
REGRESSOR = "regressor."


def save_flow(folder: Path, flow: Flow, scores: Sequence[Mapping[str, Score]]) -> Manifest:
    folder.mkdir()
    np.save(folder / "values.npy", flow.values)
    for index, basis in enumerate(flow.bases.values()):
        np.save(folder / f"{index}.mean.npy", basis.mean)
        np.save(folder / f"{index}.modes.npy", basis.modes)
    regimes = []
    for regime, scored in zip(flow.regimes, scores, strict=True):
        own = folder / regime.name
        own.mkdir()
        courses = {}
        for index, (name, course) in enumerate(regime.courses.items()):
            _save(own / f"{index}.safetensors", course.trajectories)
            np.save(own / f"{index}.pattern.npy", course.pattern)
            sizes = {"fluctuation": course.fluctuation, "cycle_to_cycle": course.cycle_to_cycle}
            courses[name] = {"score": asdict(scored[name]), "sizes": sizes}
        for index, part in enumerate(regime.clock):
            _save(own / f"clock{index}.safetensors", part)
        regimes.append(
            {
                "name": regime.name,
                "runs": regime.runs.tolist(),
                "alignment": regime.alignment and asdict(regime.alignment),
                "clock": [type(part.regressor).__name__.lower() for part in regime.clock],
                "courses": courses,
            }
        )
    return {"quantities": list(flow.bases), "regimes": regimes}


def load_flow(folder: Path, manifest: Manifest) -> Flow:
    bases = {
        name: Basis(
            map_array(folder / f"{index}.mean.npy"),
            map_array(folder / f"{index}.modes.npy"),
        )
        for index, name in enumerate(manifest["quantities"])
    }
    regimes = []
    for entry in manifest["regimes"]:
        own = folder / entry["name"]
        courses = {
            name: Course(
                _load(own / f"{index}.safetensors", course["score"]["method"]),
                map_array(own / f"{index}.pattern.npy"),
                **course["sizes"],
            )
            for index, (name, course) in enumerate(entry["courses"].items())
        }
        clock = tuple(_load(own / f"clock{i}.safetensors", m) for i, m in enumerate(entry["clock"]))
        alignment = entry["alignment"] and Alignment(**entry["alignment"])
        regimes.append(Regime(entry["name"], np.array(entry["runs"]), alignment, clock, courses))
    return Flow(map_array(folder / "values.npy"), bases, regimes)


def _save(path: Path, trajectories: Trajectories) -> None:
    arrays = {name: np.ascontiguousarray(getattr(trajectories, name)) for name in ARRAYS}
    if trajectories.regressor:
        arrays |= {REGRESSOR + key: a for key, a in arrays_of(trajectories.regressor).items()}
    save_arrays(arrays, path)


def _load(path: Path, method: str) -> Trajectories:
    arrays = load_arrays(path)
    own = {name: arrays.pop(name) for name in ARRAYS}
    fields = {key.removeprefix(REGRESSOR): array for key, array in arrays.items()}
    return Trajectories(
        **own, regressor=plugins.load("regressor", method)(**fields) if fields else None
    )
