"""`train`: learns a generator from sets of shapes or from surface files."""

import json
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from foamcgm import plugins
from foamcgm.errors import FoamcgmError, listed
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
from foamcgm.study.ledger.models import generator_manifest
from foamcgm.study.manifests.models import MODEL_FILE, GeneratorManifest, SurfaceRecord
from foamcgm.study.options import USUAL_LATENT, USUAL_SET, TrainOptions
from foamcgm.study.results.designs import Trained
from foamcgm.study.store.array_files import load_arrays, save_arrays
from foamcgm.study.workspace import Caseless, Workspace

FEWEST_SHAPES = 3
CHECKPOINT_SECONDS = 3.0
QUALITY = "quality.safetensors"


def train(workspace: Workspace, options: TrainOptions) -> Trained:
    """Asking for the same model again changes nothing; asking for another replaces it."""
    options = replace(options, kind=options.kind.lower())
    plugins.load("generator", options.kind)
    name = options.name or options.kind
    folder = models.claim(workspace.folder, name, surrogate=False)
    examples = _examples(workspace, options)
    if examples.count < FEWEST_SHAPES:
        raise FoamcgmError(f"it takes {FEWEST_SHAPES} shapes to learn from, not {examples.count}.")
    identity = _identity(workspace, examples, options)
    with store.lock(workspace.folder, "models", name):
        if not (folder / MODEL_FILE).is_file() or generator_manifest(folder).identity != identity:
            store.remove_leftovers(folder)
            checkpoint = Checkpoint(workspace.folder / "cache" / f"{name}-{identity}.safetensors")
            with store.new_folder(folder) as partial:
                manifest = _train_into(partial, identity, workspace, examples, options, checkpoint)
                models.finish(workspace.folder, name, partial, manifest)
            checkpoint.path.unlink(missing_ok=True)
    return replace(trained(folder), notes=examples.notes)


def trained(folder: Path) -> Trained:
    """The result of `train`, from what it stored."""
    made = generator_manifest(folder)
    sizes = made.shapes, made.dimensions, made.latent
    return Trained(folder.name, made.kind, folder, *sizes, made.seconds, made.quality, [])


def _examples(workspace: Workspace, options: TrainOptions) -> Examples:
    if options.surfaces:
        return from_surfaces(workspace, options)
    if isinstance(workspace, Caseless):
        raise FoamcgmError("there is no OpenFOAM case here. Go to one, or pass --surfaces DIR.")
    return from_sets(workspace, options.on or [_usual_set(workspace)])


def _identity(workspace: Workspace, examples: Examples, options: TrainOptions) -> str:
    """Stored models have it, so its form stays."""
    asked = {key: getattr(options, key) for key in ("kind", "latent", "seed", "paper", "epochs")}
    return store.digest(json.dumps([examples.identity, workspace.settings_inputs("shape"), asked]))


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
    identity: str,
    workspace: Workspace,
    examples: Examples,
    options: TrainOptions,
    checkpoint: Checkpoint,
) -> GeneratorManifest:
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
        loose = SurfaceRecord(solids=list(body.solids), preserve=body.preserve)
    origin = f"shapes of {listed(examples.sets)}" if examples.sets else "surfaces"
    verdict = "collapsed" if quality.collapse else f"{quality.variance:.0%} of their variance"
    return GeneratorManifest(
        kind=options.kind,
        identity=identity,
        summary=f"{options.kind} with {latent} latent variables, from {examples.count} "
        f"{origin}; {verdict}",
        sets=examples.sets,
        inputs=workspace.settings_inputs("shape"),
        latent=latent,
        seed=options.seed,
        paper=options.paper,
        epochs=options.epochs,
        shapes=examples.count,
        dimensions=family.space.dimensions,
        seconds=seconds,
        files=examples.files,
        surface=loose,
        quality=quality,
    )


def _usual_set(workspace: Workspace) -> str:
    """`train`, or the only set."""
    names = [name for name in store.folders_in(workspace.folder / "designs") if name != BASELINE]
    if not names:
        raise FoamcgmError(
            "the study has no shapes to learn from. Make some with `foamcgm sample -n 400`, or "
            "pass --surfaces DIR."
        )
    if len(names) > 1 and USUAL_SET not in names:
        raise FoamcgmError(f"say what to learn from with --on SET. The study has {listed(names)}.")
    return names[0] if len(names) == 1 else USUAL_SET
