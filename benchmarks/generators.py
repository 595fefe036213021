"""Measures the generators on the bulb and the bunny.

    python benchmarks/generators.py [bulb|bunny|clusters|speed|outputs|calibration|paper]...

Without a word it runs all but `paper`, which trains the paper's networks and takes long.
"""

import sys
import time
from unittest.mock import patch

import numpy as np
import torch
from harness import reference_of, template
from scipy.spatial.distance import cdist

from foamcgm.generative.encoding import encode
from foamcgm.generative.expansion import Expansion
from foamcgm.generative.family import Family
from foamcgm.generative.generator import Lesson
from foamcgm.generative.modules import PAPER, Perceptron
from foamcgm.generative.neural import Neural
from foamcgm.geometry.constraints import barycentre
from foamcgm.geometry.ffd import embed
from foamcgm.geometry.lattice import Box, Lattice
from foamcgm.geometry.polygons import Polygons
from foamcgm.geometry.projection import Projector
from foamcgm.geometry.properties import measures
from foamcgm.geometry.surface import Surface
from foamcgm.numerics.divergence import js_distance
from foamcgm.plugins import load
from foamcgm.study import store
from foamcgm.study.designs.generator_quality import valid_meshes
from foamcgm.study.designs.sources import shape_source

NETWORKS = ("ae", "vae", "aae", "began")
CASES = {"bulb": ("DTCHull", 10), "bunny": ("bunny", 15)}
TRAINING, FRESH, SEEDS = 400, 1000, (0, 1, 2)


def timed(work, *arguments, **options):
    """Its result, and the seconds that it took on the clock and on the processor."""
    wall, processor = time.perf_counter(), time.process_time()
    result = work(*arguments, **options)
    return result, np.array([time.perf_counter() - wall, time.process_time() - processor])


class Truth:
    """FFD shapes that no model learns from, and the distance between independent samples."""

    def __init__(self, study):
        self.source, rng = shape_source(reference_of(study), "ffd"), np.random.default_rng(100)
        variables = rng.uniform(-1, 1, (4 * FRESH, len(self.source.names)))
        pool = self.source.designs(variables, {}, bounded=True)
        self.surface, self.basis = self.source.shapes.surface, pool.basis
        self.measures = measures(self.surface, self.basis, pool.coefficients)
        self.shapes = pool.coefficients
        self.variance = self.variance_of(pool.coefficients)
        pairs = [rng.permutation(4 * FRESH)[: 2 * FRESH].reshape(2, -1) for _ in range(100)]
        floors = [np.median([js_distance(*v[p]) for p in pairs]) for v in self.measures.values()]
        self.floor = np.mean(floors)

    def variance_of(self, shapes):
        """Summed over the points, as the paper has it."""
        return (np.linalg.qr(self.basis.functions).R @ shapes).var(axis=0).sum()

    def judge(self, shapes):
        found = measures(self.surface, self.basis, shapes)
        distance = np.mean([js_distance(self.measures[k][:FRESH], found[k]) for k in found])
        return (
            f"distance {distance:.3f} = {distance / self.floor:.2f} floors, "
            f"variance {self.variance_of(shapes) / self.variance:.0%}"
        )

    def family(self, shapes):
        space, constraints = self.source.shapes.ffd.space, self.source.projector.constraints
        return Family.of(shapes, space, self.surface.point_areas, constraints)


def quality(case):
    name, latent = CASES[case]
    study = template(name)
    truth = Truth(study)
    print(f"{case}: the floor is {truth.floor:.3f}")
    for seed in SEEDS:
        study.sample(TRAINING, name=f"shapes{seed}", seed=seed, overwrite=True)
        for kind in ("pca", *NETWORKS):
            model = f"{kind}{seed}"
            store.remove(study.case / store.FOLDER / "models" / model)  # or it would be reused
            _, seconds = timed(
                study.train, kind, f"shapes{seed}", name=model, latent=latent, seed=seed
            )
            generator = study.generator(model)
            codes = generator.sample(10_000, seed=200 + seed)
            designs, drawing = timed(generator.designs, codes, {}, bounded=True)
            far = generator.designs(codes[:FRESH] * np.logspace(0, 6, FRESH)[:, None], {}, False)
            residual = max(max(generator.residuals(one).values()) for one in (designs, far))
            fresh = designs.coefficients[:FRESH]
            valid = valid_meshes(truth.source.shapes, truth.basis, fresh, lambda *_: None)
            print(
                f"{case} {kind} seed {seed}: {truth.judge(fresh)}, residual {residual:.0e}, valid "
                f"{np.mean(valid):.1%}; `train` {seconds[0]:.1f} s ({seconds[1]:.1f} s CPU); "
                f"10,000 drawn in {drawing[0]:.2f} s ({drawing[1]:.2f} s CPU)"
            )


def trained(family, kind, latent, **options):
    lesson = Lesson(family.scores, Expansion.of(family.projector), latent, **options)
    return load("generator", kind).train(lesson)[0]


def drawn(family, generator, latent):
    unit = np.random.default_rng(200).random((FRESH, latent))
    return family.space.coefficients(family.constrain(generator.decode(generator.spread(unit))))


def clusters():
    """Three kinds of bulb. Between them is farther from each than any of its training shapes."""
    truth = Truth(template("DTCHull"))
    metric, size = truth.basis.metric(truth.surface.point_areas), len(truth.source.names)
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        centres, which = (
            rng.uniform(-0.8, 0.8, (3, size)),
            rng.choice(3, TRAINING, p=(0.5, 0.3, 0.2)),
        )
        variables = centres[which] + rng.uniform(-0.2, 0.2, (TRAINING, size))
        shapes = truth.source.designs(variables, {}, bounded=True).coefficients
        rows, family, shares = (metric @ shapes).reshape(TRAINING, -1), truth.family(shapes), []
        means = np.array([rows[which == cluster].mean(axis=0) for cluster in range(3)])
        radius = cdist(rows, means).min(axis=1).max()
        for kind in ("pca", *NETWORKS):
            made = drawn(family, trained(family, kind, 10, seed=seed), 10)
            made = (metric @ made).reshape(FRESH, -1)
            shares.append(f"{kind} {np.mean(cdist(made, means).min(axis=1) > radius):.1%}")
        print(f"between the clusters, seed {seed}: {', '.join(shares)}")


def bunnies():
    truth = Truth(study := template("bunny"))
    study.sample(TRAINING, name="shapes0", overwrite=True)
    return truth, truth.family(study.designs("shapes0").designs.coefficients)


def calibration():
    truth, family = bunnies()
    moves = truth.basis.deform(0 * truth.surface.points, truth.shapes[:100])
    unseen = family.scores_of(moves, truth.surface.point_areas)

    def report(label, generator):
        misfit = generator.decode(encode(generator, 15, unseen)) - unseen
        error = np.linalg.norm(misfit) / np.linalg.norm(unseen)
        print(f"bunny {label}: {truth.judge(drawn(family, generator, 15))}, encoding {error:.2f}")

    report("pca", trained(family, "pca", 15))
    for kind in NETWORKS:
        with patch.object(Neural, "calibrated", lambda self, *_: self):
            plain = trained(family, kind, 15)
        report(f"{kind}, not calibrated", plain)
        report(kind, plain.calibrated(family.scores, np.random.default_rng(0)))


def paper():
    truth, family = bunnies()
    for kind in NETWORKS:
        made = drawn(family, trained(family, kind, 15, paper=True), 15)
        print(f"bunny {kind}, paper: {truth.judge(made)}")


def paper_step(values, modes=140, batch=200):
    """Seconds for one step of the paper's cheapest network, the autoencoder, in full space."""
    encoder, decoder = Perceptron(modes, 15, PAPER), Perceptron(15, modes, PAPER)
    network = torch.nn.Sequential(encoder, torch.nn.BatchNorm1d(15, affine=False), decoder)
    optimiser = torch.optim.AdamW(network.parameters(), fused=True)
    basis, clouds = torch.randn(modes, values) / values**0.5, torch.randn(batch, 3, values // 3)
    scores, target = clouds.flatten(1) @ basis.T, clouds.mean(dim=(0, 2))[:, None]

    def step():
        points = (network(scores) @ basis).view_as(clouds)
        points = points + (target - points.mean(dim=2, keepdim=True))
        optimiser.zero_grad()
        torch.nn.functional.mse_loss(points, clouds).backward()
        optimiser.step()

    return np.min([timed(step)[1] for _ in range(5)], axis=0)


def speed():
    """A torus stands in for a bunny of the paper's size. The paper takes 1,000 steps."""
    index = np.arange(145_821).reshape(3739, 39)
    u, v = (
        2 * np.pi * axis.ravel() / n
        for axis, n in zip(np.indices(index.shape), index.shape, strict=True)
    )
    points = np.column_stack([(2 + np.cos(v)) * np.cos(u), (2 + np.cos(v)) * np.sin(u), np.sin(v)])
    quads = np.stack([np.roll(index, by, (0, 1)) for by in ((0, 0), (1, 0), (1, 1), (0, 1))], -1)
    surface = Surface(points, Polygons.regular(quads.reshape(-1, 4)))
    lattice = Lattice.uniform(Box.around(surface), (3, 3, 3), 0.1)
    lattice.reach[:, 0] = 0
    space = embed(surface, lattice).space
    held = {"barycentre": barycentre(surface, space.basis)}
    variables = np.random.default_rng(0).uniform(-1, 1, (TRAINING, space.dimensions))
    shapes = space.coefficients(Projector(space, held)(variables))
    # The paper's 145,821 may count coordinates and not points, which makes it three times quicker.
    theirs = {
        "points": 1000 * paper_step(3 * index.size),
        "coordinates": 1000 * paper_step(index.size),
    }
    for name, seconds in theirs.items():
        print(f"paper, 145,821 {name}: {seconds[0]:.0f} s ({seconds[1]:.0f} s CPU)")

    def ours(kind):
        trained(Family.of(shapes, space, surface.point_areas, held), kind, 15)

    for kind in NETWORKS:
        seconds = timed(ours, kind)[1]
        ratios = ", ".join(f"{v[1] / seconds[1]:.0f}x less CPU ({k})" for k, v in theirs.items())
        print(f"{kind}: {seconds[0]:.1f} s ({seconds[1]:.1f} s CPU): {ratios}")


def outputs():
    study = template("bunny")
    study.sample(TRAINING, name="shapes0", overwrite=True)
    study.train("vae", "shapes0", name="vae0", latent=15)
    study.sample(200, name="generated", origin="vae0", seed=3, overwrite=True)
    study.sample(200, name="lattice", seed=5, overwrite=True)
    assert study.run("generated").ok and study.run("lattice").ok
    found = study.compare("lattice", "generated").outputs["I_u"]
    print(f"I_u: distance {found.distance:.3f}, floor {found.floor:.3f}")


if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)
    others = {work.__name__: work for work in (clusters, speed, outputs, calibration, paper)}
    for word in sys.argv[1:] or [*CASES, "clusters", "speed", "outputs", "calibration"]:
        quality(word) if word in CASES else others[word]()
