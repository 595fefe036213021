"""Draws content as pictures, with no browser."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure

from foamcgm.numerics.arrays import Array
from foamcgm.report.content import COLOURS, GUIDE, Chart, Layer, Scene

# Names from the user's case are not formulas.
STYLE: Any = {"text.parse_math": False, "font.size": 9, "savefig.dpi": 110}


@rc_context(STYLE)
def save_chart(chart: Chart, path: Path) -> None:
    figure = Figure((5.5, 3.8), layout="constrained")
    axes = figure.add_subplot(title=chart.title, xlabel=chart.x_name, ylabel=chart.y_name)
    axes.set_prop_cycle(color=COLOURS)
    styles: dict[str, Any] = {
        "line": {},
        "points": {"marker": "o", "markersize": 3.5, "linestyle": "none"},
        "steps": {"drawstyle": "steps-mid"},
        "guide": {"color": GUIDE, "linestyle": "--"},
    }
    for series in chart.series:
        bars = (
            None
            if series.below is None
            else np.array([series.below, series.below if series.above is None else series.above])
        )
        axes.errorbar(
            series.x, series.y, bars, label=series.name, elinewidth=0.6, **styles[series.style]
        )
    if chart.logarithmic:
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter("{x:.0e}")
        axes.tick_params(which="minor", labelleft=False)
    if sum(bool(series.name) for series in chart.series) > 1:
        axes.legend(frameon=False)
    axes.grid(alpha=0.25)
    figure.savefig(path)


@rc_context(STYLE)
def save_scene(scene: Scene, layers: Sequence[Layer], path: Path) -> None:
    """The layers side by side, three to a row."""
    columns = min(len(layers), 3)
    rows = -(-len(layers) // columns)
    view = _view(scene)
    width, height = np.abs(view[:2]) @ np.ptp(scene.bounds, axis=0)
    size = 4.2 * columns, (np.clip(2.8 * height / width, 0.9, 3.4) + 0.75) * rows + 0.3
    figure = Figure(size, layout="constrained")
    figure.suptitle(scene.title)
    for place, layer in enumerate(layers, 1):
        axes = figure.add_subplot(rows, columns, place, title=layer.name, aspect="equal")
        corners = (layer.points @ view.T)[scene.triangles]
        order = np.argsort(corners[..., 2].mean(axis=1))
        faces = PolyCollection(
            list(corners[order, :, :2]),
            array=layer.values[order],
            cmap="coolwarm" if layer.signed else "viridis",
            clim=layer.range,
            antialiased=False,
        )
        axes.add_collection(faces)
        if scene.flat is None:
            axes.add_collection(_shadows(corners[order], faces))
            _draw_directions(axes, view)
        else:
            axes.set(
                xlabel=f"{'xyz'[view[0].argmax()]} (m)", ylabel=f"{'xyz'[view[1].argmax()]} (m)"
            )
        axes.add_collection(LineCollection(list(scene.lines @ view[:2].T), colors=GUIDE, lw=0.5))
        for (name, points), colour in zip(
            scene.markers.items(), (COLOURS[1], "black"), strict=False
        ):
            axes.scatter(points @ view[0], points @ view[1], s=7, color=colour, label=name)
        axes.autoscale()
        if scene.flat is not None:
            x, y = view[:2] @ scene.bounds.T
            axes.set(xlim=x, ylim=y)
        figure.colorbar(faces, ax=axes, label=layer.unit, shrink=0.7)
    if scene.markers:
        handles, names = figure.axes[0].get_legend_handles_labels()
        figure.legend(handles, names, loc="outside lower center", ncols=2, frameon=False)
    figure.savefig(path)


def _view(scene: Scene) -> Array:
    """Rows: to the right, upwards, and towards the eye."""
    if scene.flat is not None:
        return np.eye(3)[[*(axis for axis in range(3) if axis != scene.flat), scene.flat]]
    eye = np.array(scene.eye) / np.linalg.norm(scene.eye)
    right = np.cross(np.eye(3)[scene.up], eye)
    right /= np.linalg.norm(right)
    return np.array([right, np.cross(eye, right), eye])


def _shadows(corners: Array, faces: PolyCollection) -> PolyCollection:
    """The same triangles, darker the more they turn from the light."""
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    light = np.abs(normals @ [-0.3, 0.4, 0.87]) / (np.linalg.norm(normals, axis=1) + 1e-300)
    colours = np.array(faces.to_rgba(np.asarray(faces.get_array())))
    colours[:, :3] *= np.minimum(0.55 + 0.45 * light[:, None], 1)
    return PolyCollection(list(corners[..., :2]), facecolors=colours, antialiased=False)


def _draw_directions(axes: Any, view: Array) -> None:
    axes.set_axis_off()
    for name, direction in zip("xyz", view[:2].T, strict=True):
        axes.annotate(
            name,
            (0.02, 0.06),
            tuple(22 * direction),
            xycoords="axes fraction",
            textcoords="offset points",
            ha="center",
            va="center",
            arrowprops={"arrowstyle": "<-", "shrinkA": 0, "shrinkB": 0, "lw": 0.7},
        )
