import numpy as np
import pytest

from foamcgm.geometry.polygons import Polygons
from foamcgm.geometry.surface import area_vectors
from foamcgm.geometry.view import MOST_TRIANGLES, View


def test_a_large_surface_is_thinned_and_keeps_its_area():
    index = np.arange(400 * 400).reshape(400, 400)
    quads = np.stack([index[:-1, :-1], index[1:, :-1], index[1:, 1:], index[:-1, 1:]], -1).reshape(
        -1, 4
    )
    points = np.column_stack([*np.divmod(index.ravel(), 400), 0 * index.ravel()]) / 399
    view = View.of(points, Polygons.regular(quads), np.arange(len(quads)))
    corners = points[view.points][view.triangles]
    assert MOST_TRIANGLES / 2 < len(corners) <= MOST_TRIANGLES
    assert area_vectors(corners)[:, 2].sum() == pytest.approx(1, rel=0.03)
    assert np.abs(corners.mean(axis=1) - points[quads[view.values]].mean(axis=1)).max() < 0.02
