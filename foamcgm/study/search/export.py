"""`export`: applies an optimum, or any design, to the user's own surface."""

import filecmp
import shutil
from dataclasses import replace
from pathlib import Path

from foamcgm.errors import FoamcgmError, listed, shown
from foamcgm.foam.surfaces import suffix_of
from foamcgm.study import store
from foamcgm.study.case.reference import ensure_reference
from foamcgm.study.case.scratch import scratch_folder
from foamcgm.study.designs.export import UNITS, Exporter
from foamcgm.study.designs.sets import load_design
from foamcgm.study.options import ExportOptions
from foamcgm.study.results.designs import Exported
from foamcgm.study.search.outcome import optimization_named
from foamcgm.study.workspace import Workspace


def export(workspace: Workspace, options: ExportOptions) -> Exported:
    reference, target = ensure_reference(workspace), Path(options.to)
    design_set, number = load_design(workspace, _design(workspace, options.design))
    exporter = Exporter(reference, design_set, number)
    sources, scale = [Path(options.surface or "")], options.scale
    if not options.surface:
        sources, scale = exporter.own_files(UNITS if scale == 1 else [scale])
    if not sources:
        raise FoamcgmError(
            "the case has no file that gives the patches. Name one with --surface, or take the "
            "mesh's patches from best.stl, which `optimize` leaves, or from `sample --export`."
        )
    if len(sources) > 1:
        raise FoamcgmError(f"the case has {listed(map(shown, sources))}. Name one with --surface.")
    (source,) = sources
    if suffix_of(target) != suffix_of(source):
        raise FoamcgmError(
            f"the result has the format of {source.name}. End --to in {suffix_of(source)}."
        )
    if target.exists() and target.samefile(source):
        raise FoamcgmError(
            "--to names the original, which designs are measured from. Choose another."
        )
    if not target.parent.is_dir():
        raise FoamcgmError(f"there is no folder {shown(target.parent)}.")
    with scratch_folder(workspace) as folder:
        made = exporter.write(source, folder / target.name, scale, options.split, options.force)
        if target.exists() and not (options.overwrite or filecmp.cmp(made.to, target, False)):
            raise FoamcgmError(f"{shown(target)} exists. Choose another name, or pass --overwrite.")
        with store.new_file(target) as partial:
            shutil.copyfile(made.to, partial)
    return replace(made, to=target)


def _design(workspace: Workspace, name: str) -> str:
    if "/" in name:
        return name
    best = [one.design for one in optimization_named(workspace, name).best]
    if len(best) != 1:
        found = (
            f"a front. Name one of {listed(best, 12)}" if best else "no design within its limits"
        )
        raise FoamcgmError(f"'{name}' found {found}.")
    return best[0]
