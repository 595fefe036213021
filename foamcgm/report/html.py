"""Draws content as one HTML page that needs nothing else."""

import base64
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from numpy.typing import ArrayLike
from plotly.offline import get_plotlyjs

from foamcgm.report.blocks import cell_text
from foamcgm.report.content import COLOURS, GUIDE, Chapter, Chart, Layer, Scene, Series

MOST_ROWS = 200  # on the page; the CSV file has all

_pages = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("assets")),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
)


def render(page: str, **values: Any) -> str:
    return _pages.get_template(page).render(plotly=get_plotlyjs(), **values)


def report_page(title: str, answer: Sequence[str], sections: Sequence[Chapter]) -> str:
    return render(
        "report.html",
        title=title,
        answer=answer,
        sections=sections,
        kind=lambda block: type(block).__name__,
        cell=cell_text,
        chart_data=chart_data,
        scene_data=scene_data,
        most_rows=MOST_ROWS,
    )


def packed(values: ArrayLike, kind: str = "f4") -> dict[str, str]:
    """Plotly's form for typed arrays."""
    data = np.ascontiguousarray(values, dtype=f"<{kind}")
    return {"dtype": kind, "bdata": base64.b64encode(data.data).decode()}


def plain(text: str) -> str:
    """Plotly reads tags in its labels."""
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def chart_data(chart: Chart) -> dict[str, Any]:
    coloured = [series for series in chart.series if series.style != "guide"]
    guides = [_trace(series, GUIDE) for series in chart.series if series.style == "guide"]
    return {
        "traces": guides + [_trace(s, COLOURS[i % len(COLOURS)]) for i, s in enumerate(coloured)],
        "x": plain(chart.x_name),
        "y": plain(chart.y_name),
        "logarithmic": chart.logarithmic,
    }


def _trace(series: Series, colour: str) -> dict[str, Any]:
    trace: dict[str, Any] = {
        "name": plain(series.name),
        "showlegend": bool(series.name),
        "x": packed(series.x, "f8"),
        "y": packed(series.y, "f8"),
        "text": list(map(plain, series.labels)),
        "mode": "markers" if series.style == "points" else "lines",
        "marker": {"color": colour, "size": 6},
        "line": {
            "color": colour,
            "width": 1.6,
            "dash": "dash" if series.style == "guide" else "solid",
            "shape": "hvh" if series.style == "steps" else "linear",
        },
    }
    if series.below is not None:
        above = series.below if series.above is None else series.above
        lengths = {"array": packed(above), "arrayminus": packed(series.below)}
        trace["error_y"] = lengths | {"symmetric": False, "thickness": 0.8, "width": 0}
    return trace


def scene_data(scene: Scene) -> dict[str, Any]:
    """Layers that share their points share them in the page too."""
    positions = {id(layer.points): layer.points for layer in scene.layers}
    kind = "u2" if len(scene.layers[0].points) < 1 << 16 else "u4"
    gaps = np.full((len(scene.lines), 1, 3), np.nan)
    return {
        "triangles": [packed(corner, kind) for corner in scene.triangles.T],
        "positions": [list(map(packed, points.T)) for points in positions.values()],
        "layers": [
            layer_data(layer) | {"position": list(positions).index(id(layer.points))}
            for layer in scene.layers
        ],
        "lines": list(map(packed, np.concatenate([scene.lines, gaps], axis=1).reshape(-1, 3).T)),
        "markers": {name: list(map(packed, points.T)) for name, points in scene.markers.items()},
        "bounds": scene.bounds.T.tolist(),
        "flat": scene.flat,
        "eye": scene.eye,
        "up": scene.up,
    }


def layer_data(layer: Layer) -> dict[str, Any]:
    return {
        "values": packed(layer.values),
        "range": layer.range,
        "signed": layer.signed,
        "unit": plain(layer.unit),
    }
