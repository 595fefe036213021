"""`train`: learns a generator from sets of shapes or from surface files."""

import json
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from foamcgm import plugins
from foamcgm.errors import FoamcgmError
from foamcgm.generative.expansion import Expansion
from foamcgm.generative.family import Family
from foamcgm.generative.generator import Arrays, Lesson
from foamcgm.study import store
from foamcgm.study.case.bodies import LooseSurface
from foamcgm.study.designs.examples import Examples, from_sets, from_surfaces
from foamcgm.study.designs.generator import SURFACE, save_generator
from foamcgm.study.designs.generator_quality import SAMPLES, assess
from foamcgm.study.designs.sets import BASELINE
from foamcgm.study.ledger import models
from foamcgm.study.results.generators import GeneratorQuality, Trained
from foamcgm.study.store.array_files import load_arrays, save_arrays
from foamcgm.study.workspace import Caseless, Workspace, listed

FEWEST_SHAPES = 3
USUAL_LATENT = 10
CHECKPOINT_SECONDS = 3.0
QUALITY = "quality.safetensors"


@dataclass(frozen=True)
class TrainOptions:
    kind: str
    latent: int | None
    seed: int
    paper: bool
    epochs: int | None


def examples_of(
    workspace: Workspace,
    on: Sequence[str],
    surfaces: Path | None,
    reference: Path | None,
    preserve: Sequence[str],
) -> Examples:
    if surfaces and on:
        raise FoamcgmError("learn from sets or from surfaces: drop --on or --surfaces.")
    if surfaces:
        return from_surfaces(workspace, surfaces, reference, preserve)
    if reference or preserve:
        raise FoamcgmError("--reference and --preserve go with --surfaces.")
    if isinstance(workspace, Caseless):
        raise FoamcgmError("there is no OpenFOAM case here. Go to one, or pass --surfaces DIR.")
    return from_sets(workspace, on or [_usual_set(workspace)])


def train(
    workspace: Workspace, name: str, options: TrainOptions, gather: Callable[[], Examples]
) -> Trained:
    """Asking for the same model again changes nothing; asking for another replaces it."""
    plugins.load("generator", options.kind)
    if options.seed < 0 or min(n for n in (options.latent, options.epochs, 1) if n is not None) < 1:
        raise FoamcgmError("--latent and --epochs are 1 or more, and --seed is 0 or more.")
    folder, examples = models.claim(workspace.folder, name, surrogate=False), gather()
    if examples.count < FEWEST_SHAPES:
        raise FoamcgmError(f"it takes {FEWEST_SHAPES} shapes to learn from, not {examples.count}.")
    inputs, path = workspace.settings_inputs("shape"), folder / "model.json"
    identity = store.digest(json.dumps([examples.identity, inputs, asdict(options)]))
    with store.lock(workspace.folder, "models", name):
        if not path.is_file() or store.read_manifest(path)["identity"] != identity:
            store.remove_leftovers(folder)
            checkpoint = Checkpoint(workspace.folder / "cache" / f"{name}-{identity}.safetensors")
            with store.new_folder(folder) as partial:
                facts = _train_into(partial, workspace, examples, options, checkpoint)
                origin = {"identity": identity, "sets": examples.sets, "inputs": inputs}
                store.write_manifest(partial / "model.json", asdict(options) | facts | origin)
            checkpoint.path.unlink(missing_ok=True)
    made = store.read_manifest(path)
    sizes = (made[key] for key in ("shapes", "dimensions", "latent", "seconds"))
    shapes, dimensions, latent, seconds = sizes
    quality = GeneratorQuality.read(made["quality"])
    return Trained(
        name, options.kind, folder, shapes, dimensions, latent, seconds, quality, examples.notes
    )


class Checkpoint:
    def __init__(self, path: Path) -> None:
        self.path, self._written = path, time.monotonic()

    def read(self) -> Arrays:
        return load_arrays(self.path) if self.path.is_file() else {}

    def offer(self, state: Callable[[], Arrays]) -> None:
        if time.monotonic() - self._written >= CHECKPOINT_SECONDS:
            self.path.parent.mkdir(exist_ok=True)
            with store.new_file(self.path) as partial:
                save_arrays(state(), partial)
            self._written = time.monotonic()


def _train_into(
    folder: Path,
    workspace: Workspace,
    examples: Examples,
    options: TrainOptions,
    checkpoint: Checkpoint,
) -> store.Manifest:
    body, started = examples.body, time.perf_counter()
    areas = body.surface.point_areas
    family = Family.of(examples.shapes, examples.allowed, areas, examples.constraints)
    latent = options.latent or min(USUAL_LATENT, family.modes)
    if latent > family.modes:
        raise FoamcgmError(
            f"the shapes differ in only {family.modes} ways. Set --latent to that or less."
        )
    lesson = Lesson(
        family.scores,
        Expansion.of(family.projector),
        latent,
        options.seed,
        options.paper,
        options.epochs,
        lambda done, total: workspace.progress(f"Training {options.kind}", done, total, ""),
        checkpoint.offer,
        checkpoint.read(),
    )
    generator, history = plugins.load("generator", options.kind).train(lesson)
    seconds = time.perf_counter() - started
    codes = generator.spread(np.random.default_rng(options.seed).random((SAMPLES, latent)))
    quality, arrays = assess(examples, family, generator.decode(codes), workspace.progress)
    save_generator(folder, generator, family)
    save_arrays(arrays | {f"loss/{key}": v for key, v in history.items()}, folder / QUALITY)
    loose = None
    if isinstance(body, LooseSurface):
        body.save(folder / SURFACE)
        loose = {"solids": list(body.solids), "preserve": body.preserve}
    origin = f"shapes of {listed(examples.sets)}" if examples.sets else "surfaces"
    verdict = "collapsed" if quality.collapse else f"{quality.variance:.0%} of their variance"
    return {
        "summary": f"{options.kind} with {latent} latent variables, from {examples.count} "
        f"{origin}; {verdict}",
        "latent": latent,
        "shapes": examples.count,
        "dimensions": family.space.dimensions,
        "seconds": seconds,
        "files": examples.files,
        "surface": loose,
        "quality": asdict(quality),
    }


def _usual_set(workspace: Workspace) -> str:
    """`train`, or the only set."""
    names = [name for name in store.names_in(workspace.folder / "designs") if name != BASELINE]
    if not names:
        raise FoamcgmError(
            "the study has no shapes to learn from. Make some with `foamcgm sample -n 400`, or "
            "pass --surfaces DIR."
        )
    if len(names) > 1 and "train" not in names:
        raise FoamcgmError(f"say what to learn from with --on SET. The study has {listed(names)}.")
    return names[0] if len(names) == 1 else "train"
