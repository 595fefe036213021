"""The contract that every generator keeps, on plain arrays."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from support.shapes import area, constrained, ellipsoid, volume

from foamcgm.generative import neural
from foamcgm.generative.encoding import encode
from foamcgm.generative.expansion import Expansion
from foamcgm.generative.family import Family
from foamcgm.generative.generator import Lesson
from foamcgm.generative.modules import DEFAULT, PAPER, ConstraintLayer, Perceptron
from foamcgm.numerics.mixture import Mixture
from foamcgm.plugins import installed, load

SURFACE = ellipsoid(60)
NETWORKS = ["ae", "vae", "aae", "began"]


@cache
def family_of(*kinds, count=150):
    ffd, projector, shapes = constrained(SURFACE, kinds, count, counts=(3, 2, 2))
    return Family.of(shapes, ffd.space, SURFACE.point_areas, projector.constraints)


def lesson_of(family, latent=6, **options):
    return Lesson(family.scores, Expansion.of(family.projector), latent, **options)


@cache
def trained(kind):
    return load("generator", kind).train(lesson_of(family_of("volume", "barycentre"), epochs=60))


def points_of(family, scores):
    return family.space.basis.deform(SURFACE.points, family.space.coefficients(scores))


@pytest.mark.parametrize("kind", installed("generator"))
def test_constraints_hold_at_any_distance_in_latent_space(kind):
    family, (generator, _) = family_of("volume", "barycentre"), trained(kind)
    codes = np.random.default_rng(0).normal(size=(8, 6)) * np.logspace(0, 7, 8)[:, None]
    before = volume(SURFACE.faces, SURFACE.points)
    for points in points_of(family, family.constrain(generator.decode(codes))):
        assert volume(SURFACE.faces, points) == pytest.approx(before, rel=1e-12)
        np.testing.assert_allclose(points.mean(axis=0), SURFACE.points.mean(axis=0), atol=1e-12)


@pytest.mark.parametrize("kind", installed("generator"))
def test_a_stored_generator_finds_the_codes_of_its_shapes(kind):
    generator = trained(kind)[0]
    codes = generator.spread(np.random.default_rng(1).random((5, 6)))
    restored = type(generator).restore(generator.arrays())
    np.testing.assert_allclose(encode(restored, 6, generator.decode(codes)), codes, atol=1e-3)


@pytest.mark.parametrize("kind", NETWORKS)
def test_a_network_keeps_the_variance_that_as_many_principal_modes_lose(kind):
    family, unit = family_of("volume", "barycentre"), np.random.default_rng(2).random((2000, 6))

    def variance(generator):
        scores = family.constrain(generator.decode(generator.spread(unit)))
        return (
            points_of(family, scores).var(axis=0).sum()
            / points_of(family, family.scores).var(axis=0).sum()
        )

    generator, history = trained(kind)
    assert variance(trained("pca")[0]) < 0.85 < variance(generator) < 1.1
    assert history["reconstruction"][-10:].mean() < history["reconstruction"][:5].mean()


def test_a_network_stays_out_of_the_gap_between_clusters_and_pca_does_not():
    ffd, projector, _ = constrained(SURFACE, ["volume"], counts=(3, 2, 2))
    rng = np.random.default_rng(0)
    variables = rng.choice([-1, 1], (200, 1)) * rng.uniform(-1, 1, 36) + rng.uniform(
        -0.2, 0.2, (200, 36)
    )
    shapes = ffd.space.coefficients(projector(variables))
    family = Family.of(shapes, ffd.space, SURFACE.point_areas, projector.constraints)
    between = {}
    for kind in ("vae", "pca"):
        generator = load("generator", kind).train(lesson_of(family, epochs=60))[0]
        scores = family.constrain(generator.decode(generator.spread(rng.random((1000, 6)))))
        between[kind] = np.mean(np.abs(scores[:, 0]) < np.abs(family.scores[:, 0]).min())
    assert between["vae"] < 0.05 and between["pca"] > 0.3


def test_four_shapes_are_enough_for_more_equations_than_modes():
    family = family_of("area", "inertia", count=4)
    scores = family.constrain(np.random.default_rng(0).normal(size=(3, 3)) @ family.scores[:3])
    for points in points_of(family, scores):
        assert area(SURFACE.faces, points) == pytest.approx(
            area(SURFACE.faces, SURFACE.points), rel=1e-11
        )
    assert np.linalg.norm(scores[:, None] - family.scores, axis=2).min() > 0.1


def test_the_layer_in_training_is_the_exact_one_to_second_order():
    family = family_of("volume", "area", "barycentre")
    rng, layer = np.random.default_rng(0), ConstraintLayer(Expansion.of(family.projector))
    start, nudge = (
        family.scores[:20] + 0.02 * rng.normal(size=family.scores[:20].shape),
        rng.normal(size=family.space.dimensions),
    )
    exact, given = (
        family.constrain(start),
        torch.tensor(start, dtype=torch.float32, requires_grad=True),
    )
    result = layer(given)
    assert np.linalg.norm(result.detach().numpy() - exact) < 0.25 * np.linalg.norm(start - exact)
    (result @ torch.tensor(nudge, dtype=torch.float32)).sum().backward()
    along = (family.constrain(exact + 1e-6 * nudge) - exact) / 1e-6
    assert np.linalg.norm(given.grad.numpy() - along) < 0.25 * np.linalg.norm(nudge - along)


@pytest.mark.parametrize("preset", [DEFAULT, PAPER])
def test_numpy_decodes_as_torch_does(preset):
    torch.manual_seed(0)
    network, codes = Perceptron(3, 7, preset, np.ones((3, 7))), torch.randn(50, 3)
    network(3 * codes + 1)  # gives the batch normalisation something to remember
    ours = neural.Ae(*network.exported(), not preset.paper, Mixture.standard(3))
    np.testing.assert_allclose(
        ours.decode(codes.numpy()), network.eval()(codes).detach(), atol=1e-5
    )


@pytest.mark.parametrize(
    ("kind", "paper"),
    [(kind, False) for kind in NETWORKS] + [pytest.param("aae", True, marks=pytest.mark.slow)],
)
def test_resumed_training_ends_as_an_unbroken_one_and_seeds_differ(kind, paper):
    states, train = [], load("generator", kind).train
    lesson = lesson_of(family_of("volume", count=30), epochs=3, paper=paper)
    unbroken, losses = train(replace(lesson, offer=lambda state: states.append(state())))
    epochs = []
    resumed, same = train(replace(lesson, resume=states[1], progress=lambda n, _: epochs.append(n)))
    assert epochs == [3]
    np.testing.assert_equal([dict(resumed.arrays()), same], [dict(unbroken.arrays()), losses])
    assert np.all(
        train(replace(lesson, seed=1, epochs=1))[1]["reconstruction"] != losses["reconstruction"][0]
    )


def test_calibration_does_not_hide_a_failed_decoder():
    layers = [(0.01 * np.ones((2, 3)), np.zeros(3))]
    failed, rng = (
        neural.Ae(layers, np.zeros((2, 3)), True, Mixture.standard(2)),
        np.random.default_rng(0),
    )
    assert failed.calibrated(rng.normal(size=(50, 3)), rng) is failed
