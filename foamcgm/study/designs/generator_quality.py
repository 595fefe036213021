"""Measures a generator's shapes against those it learnt from."""

import numpy as np
from scipy.spatial.distance import cdist

from foamcgm.generative.family import Family
from foamcgm.generative.metrics import SampleMetrics
from foamcgm.geometry.properties import measures
from foamcgm.geometry.space import ShapeBasis
from foamcgm.numerics.arrays import Array
from foamcgm.numerics.divergence import compare_samples
from foamcgm.study.case.bodies import written_residuals
from foamcgm.study.case.morphing import morpher_of
from foamcgm.study.case.shapes import Shapes
from foamcgm.study.designs.examples import Examples
from foamcgm.study.results.designs import GeneratorQuality
from foamcgm.study.workspace import Progress

SAMPLES = 1000
MESHES = BATCH = 100
CONSTANT = 1e-10  # of the area, or of the largest inertia component


def assess(
    examples: Examples, family: Family, scores: Array, progress: Progress
) -> tuple[GeneratorQuality, dict[str, Array]]:
    """From decoded scores, not yet constrained. Also returns each measure, shape by shape."""
    scores = scores.copy()
    for start in range(0, len(scores), BATCH):
        scores[start : start + BATCH] = family.constrain(scores[start : start + BATCH])
        progress("Drawing trial shapes", min(start + BATCH, len(scores)), len(scores), "")
    body, basis, generated = examples.body, family.space.basis, family.space.coefficients(scores)
    both = measures(body.surface, basis, np.concatenate([examples.shapes, generated]))
    nearest = family.scale * cdist(scores, family.scores).min(axis=1)
    arrays: dict[str, Array] = {"generated/nearest": nearest}
    compared = {}
    for name, values in both.items():
        training, made = np.split(values, [examples.count])
        arrays |= {f"training/{name}": training, f"generated/{name}": made}
        size = max(
            np.abs(v).max() for key, v in both.items() if (key == "area") == (name == "area")
        )
        if np.ptp(training) > CONSTANT * size:
            compared[name] = compare_samples(training, made)
    metrics = SampleMetrics.of(family.scores, scores)
    valid = (
        valid_meshes(body, basis, generated[:MESHES], progress) if isinstance(body, Shapes) else []
    )
    quality = GeneratorQuality(
        samples=len(scores),
        measures=compared,
        constant=[name for name in both if name not in compared],
        **vars(metrics),
        nearest=float(np.median(nearest)),
        residuals=written_residuals(body, basis, generated, family.projector.constraints),
        meshes=len(valid),
        valid_meshes=sum(valid),
        collapse=metrics.collapse,
    )
    return quality, arrays


def valid_meshes(body: Shapes, basis: ShapeBasis, shapes: Array, progress: Progress) -> list[bool]:
    morpher, valid = morpher_of(body, basis), []
    for shape in shapes:
        valid.append(morpher(shape).quality.fault is None)
        progress("Checking meshes", len(valid), len(shapes), "")
    return valid
