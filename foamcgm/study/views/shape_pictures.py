"""The box, the lattice and some shapes, as a scene and as VTK files."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from foamcgm.foam.vtu import Grid
from foamcgm.geometry.polygons import Polygons
from foamcgm.geometry.space import ShapeBasis
from foamcgm.numerics.arrays import Array
from foamcgm.report.content import Layer, Scene, with_one_range
from foamcgm.study import store
from foamcgm.study.case.shapes import Shapes
from foamcgm.study.views.mesh_views import Views
lazy from foamcgm.report.png import save_scene

LINE = 3  # VTK's cell type
Shape = tuple[ShapeBasis, Array]


def shape_scene(title: str, views: Views, named: Mapping[str, Shape]) -> Scene:
    """Each shape given, then the unmorphed. A thin mesh shows as its cells' displacement."""
    shapes, unmorphed = views.shapes, views.mesh.points
    assert shapes is not None
    view = views.surface if views.across is None else views.slice
    layers = []
    for name, shape in {**named, "unmorphed": None}.items():
        points = unmorphed
        if shape and views.across is not None:
            points = shapes.morph(shape[0]).apply(unmorphed, shape[1])
        elif shape:
            points = unmorphed.copy()
            points[shapes.mesh_points] = shape[0].deform(shapes.surface.points, shape[1])
        moved = view.at_points(np.linalg.norm(points - unmorphed, axis=1))
        layers.append(Layer(name, view.positions(points), moved, "displacement (m)"))
    layers[-1] = replace(layers[-1], limits=layers[0].range)
    lattice = shapes.ffd.lattice
    controls, free = lattice.control_points().reshape(-1, 3), lattice.reach.any(axis=-1).ravel()
    if view.flat is not None:
        controls[:, view.flat] = 1e-3 * lattice.box.size.max() * (-1 if view.flat == 1 else 1)
    markers = {"free control point": controls[free], "pinned": controls[~free]}
    lines = controls[lattice.edges()]
    return views.scene(title, view, with_one_range(layers), lines=lines, markers=markers)


def write_check(shapes: Shapes, extremes: Array) -> Path:
    """Returns the picture. Beside it lie the lattice, and the surface with each displacement."""
    basis, surface, lattice = shapes.ffd.space.basis, shapes.surface, shapes.ffd.lattice
    # The extremes come in opposed halves.
    pair = {
        "extreme": (basis, extremes[0]),
        "opposite extreme": (basis, extremes[len(extremes) // 2]),
    }
    scene = shape_scene(
        f"Box and lattice on {', '.join(shapes.names)}", Views(shapes.reference), pair
    )
    folder = shapes.reference.workspace.folder / "check"
    with store.lock(folder.parent, "check"), store.new_folder(folder) as partial:
        save_scene(scene, scene.layers, partial / "shapes.png")
        moves = basis.deform(0 * surface.points, extremes)
        grid = Grid.of_polygons(surface.faces, len(surface.points))
        named = {f"extreme{number}": move for number, move in enumerate(moves)}
        grid.write(partial / "shapes.vtu", surface.points, {}, named)
        controls, edges = lattice.control_points().reshape(-1, 3), lattice.edges()
        grid = Grid.of_polygons(Polygons.regular(edges), len(controls))
        grid.arrays["types"][:] = LINE
        reach = (lattice.reach * lattice.box.size).reshape(-1, 3)
        grid.write(partial / "lattice.vtu", controls, {}, {"reach": reach})
    return folder / "shapes.png"
