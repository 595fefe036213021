import numpy as np
import pytest
from support.shapes import ellipsoid

from foamcgm.geometry.ffd import embed
from foamcgm.geometry.lattice import Box, Lattice
from foamcgm.geometry.polygons import Polygons
from foamcgm.geometry.smoothness import Smoothness
from foamcgm.geometry.space import ShapeBasis
from foamcgm.geometry.surface import Surface


def test_a_flat_strip_has_the_modes_of_a_string():
    x = np.linspace(0, 1, 201)
    points = np.array([(at, 0, z) for at in x for z in (0, 0.1)])
    quads = np.array([(2 * i, 2 * i + 1, 2 * i + 3, 2 * i + 2) for i in range(200)])
    moving, waves = np.arange(2, 400), np.arange(1, 7)
    functions = np.sin(np.pi * np.outer(points[moving, 0], waves))
    mixed = np.random.default_rng(0).normal(size=(18, 6, 3))
    smoothness = Smoothness(Surface(points, Polygons.regular(quads)), ShapeBasis(moving, functions))
    shares, modes = smoothness.modes(mixed)
    np.testing.assert_allclose(shares[:6], 1 / (1 + (0.5 * np.pi * waves) ** 2), rtol=5e-3)
    assert shares[6:].max() < 1e-12  # they only slide it
    first = np.tensordot(modes[0], mixed, 1)
    assert abs(first[0, 1]) == pytest.approx(np.linalg.norm(first), rel=1e-4)


def test_the_leading_modes_do_not_depend_on_the_lattice():
    surface, found = ellipsoid(), []
    for counts in ((5, 5, 5), (7, 6, 6)):
        space = embed(surface, Lattice.uniform(Box.around(surface), counts, 0.1)).space
        found.append(Smoothness(surface, space.basis).modes(space.directions)[0][:6])
    np.testing.assert_allclose(*found, rtol=0.05)
