"""Puts the sections together, and writes the page, its tables and its pictures."""

import platform
import re
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from foamcgm.errors import FoamcgmError
from foamcgm.foam import installation
from foamcgm.foam.reading import read_text
from foamcgm.report.blocks import Figure, Table, Text
from foamcgm.report.content import Block, Chapter, Chart, Scene
from foamcgm.report.html import report_page
from foamcgm.study import store
from foamcgm.study.manifests import read_model_manifest
from foamcgm.study.manifests.models import GeneratorManifest
from foamcgm.study.options import ReportOptions
from foamcgm.study.results.views import Reported
from foamcgm.study.store.spreadsheet import inert, write_rows
from foamcgm.study.views import campaign_sections, surrogate_sections
from foamcgm.study.views.answer import answer
from foamcgm.study.views.facts import Facts
from foamcgm.study.views.generator_section import generators
from foamcgm.study.views.optimization_section import optimizations
from foamcgm.study.views.unsteady_section import in_time
from foamcgm.study.workspace import SETTINGS, Workspace
lazy from foamcgm.report.png import save_chart, save_scene

MOST_PANELS = 9


def _record(facts: Facts) -> Iterator[Block]:
    found = installation.find()
    rows = [[name, version(name)] for name in ("foamcgm", "numpy", "scipy", "torch")]
    rows += [
        ["Python", platform.python_version()],
        ["OpenFOAM", found.version() if found else "none"],
    ]
    yield Table(
        "Versions", ["", "version"], [*rows, ["written", f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC"]]
    )
    origins = []
    for name, design_set in facts.sets.items():
        request = design_set.request
        seed = request.seed if isinstance(request.seed, int) else ""
        origins.append([name, request.origin.partition(" ")[0], seed])
    for model in facts.status.models:
        manifest = read_model_manifest(facts.workspace.folder / "models" / model.name)
        seed = manifest.seed if isinstance(manifest, GeneratorManifest) else ""
        origins.append([f"model {model.name}", model.summary, seed])
    if origins:
        yield Table("Origins and seeds", ["", "from", "seed"], origins)
    if (facts.workspace.case / SETTINGS).is_file():
        text = read_text(facts.workspace.case / SETTINGS)
        yield Text(text.encode(errors="replace").decode(), verbatim=True)


SECTIONS: dict[str, Callable[[Facts], Iterator[Block]]] = {
    "Optimisation": optimizations,
    "Surrogate": surrogate_sections.surrogate,
    "In time": in_time,
    "Sensitivity": surrogate_sections.sensitivities,
    "Shapes": campaign_sections.shapes,
    "Generators": generators,
    "Runs": campaign_sections.runs,
    "Record": _record,
}


def report(workspace: Workspace, options: ReportOptions) -> Reported:
    facts, chapters = Facts(workspace, options.model), []
    for title, gather in SECTIONS.items():
        blocks: list[Block] = []
        try:
            blocks.extend(gather(facts))
        except FoamcgmError as error:  # a study with a fault needs its report most
            blocks.append(Text(f"The rest of this section cannot be shown: {error}"))
        if blocks:
            chapters.append(Chapter(title, blocks))
    lines = answer(facts)
    page, folder = workspace.folder / "report.html", workspace.folder / "report"
    with store.lock(workspace.folder, "report"), store.new_folder(folder) as partial:
        for chapter in chapters:
            for block in chapter.blocks:
                _save(block, partial, options.png)
        store.write_file(page, report_page(workspace.case.name, lines, chapters).encode())
    return Reported(page, folder, lines)


def _save(block: Block, folder: Path, png: bool) -> None:
    if isinstance(block, Table):
        rows = (list(map(_for_spreadsheet, row)) for row in block.rows)
        write_rows(_free_path(folder, block.title, "csv"), block.header, rows)
    elif png and isinstance(block, Chart | Scene):
        path = _free_path(folder, block.title, "png")
        if isinstance(block, Chart):
            save_chart(block, path)
        else:
            save_scene(block, block.layers[:: -(-len(block.layers) // MOST_PANELS)], path)


def _for_spreadsheet(cell: object) -> object:
    if isinstance(cell, Figure):
        return cell.value
    return inert(cell) if isinstance(cell, str) else cell


def _free_path(folder: Path, title: str, suffix: str) -> Path:
    stem = re.sub(r"\W+", "-", title, flags=re.ASCII).strip("-").lower()[:60]
    while (folder / f"{stem}.{suffix}").exists():
        stem += "_"
    return folder / f"{stem}.{suffix}"
