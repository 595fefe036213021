"""The cells that a case's sources select by position, as OpenFOAM itself finds them."""

import re
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from foamcgm.errors import RunFailure
from foamcgm.foam.control import write_bare_system
from foamcgm.foam.dictionary import Dictionary
from foamcgm.foam.fields import CONSTRAINED, Condition, Field, read_field, write_field
from foamcgm.foam.files import write_data
from foamcgm.foam.inputs.case_files import CaseFiles
from foamcgm.foam.inputs.trees import copy_files
from foamcgm.foam.logs import summarise
from foamcgm.numerics.arrays import Array, Mask
from foamcgm.study.case.reference import Reference
from foamcgm.study.case.scratch import kept_failure, scratch_folder

BY_POSITION = {"points": "points", "geometric": "selection"}  # each mode, and the entry it reads
MOST_AT_ONCE = 30


def selections_in(files: CaseFiles, names: Iterable[str]) -> dict[str, str]:
    """The entries that choose the cells, by the name of their source."""
    found: dict[str, str] = {}
    for name in sorted(filter(files.__contains__, names)):
        if files.is_text(name) and re.search("selectionMode|#", files.text(name)):
            for source, entries in _selections(files.survey(name)[0] or Dictionary(), ""):
                found[source if source not in found else f"{name}/{source}"] = entries
    return found


def _selections(entries: Dictionary, source: str) -> Iterator[tuple[str, str]]:
    key = BY_POSITION.get(entries.text("selectionMode"))
    if key and key in entries:
        wanted = Dictionary()
        wanted.update({name: entries[name] for name in ("selectionMode", key)})
        yield source, wanted.render()
    for name, entry in entries.items():
        if isinstance(entry.value, Dictionary):
            yield from _selections(entry.value, source if name.endswith("Coeffs") else name)


def selected_cells(
    reference: Reference, files: CaseFiles, selections: Mapping[str, str]
) -> dict[str, Mask]:
    """Each selection heats its cells by another power of two."""
    names = list(selections)
    selected: dict[str, Mask] = {}
    for first in range(0, len(names), MOST_AT_ONCE):
        some = names[first : first + MOST_AT_ONCE]
        sources = "".join(
            f"source{bit} {{ type scalarSemiImplicitSource; {selections[name]} "
            f"volumeMode specific; injectionRateSuSp {{ T ({2**bit} 0); }} }}\n"
            for bit, name in enumerate(some)
        )
        bits = _heated(reference, files, sources).round().astype(np.int64)
        selected |= {name: bits >> bit & 1 == 1 for bit, name in enumerate(some)}
    return selected


def _heated(reference: Reference, files: CaseFiles, sources: str) -> Array:
    workspace, mesh = reference.workspace, reference.mesh
    geometry = {name: path for name, path in files.paths.items() if re.match("constant/.+/", name)}
    conditions: dict[str, Condition] = {
        patch.name: {"type": patch.kind if CONSTRAINED.fullmatch(patch.kind) else "zeroGradient"}
        for patch in mesh.patches
    }
    cold = Field("volScalarField", {"dimensions": "[0 0 0 1 0 0 0]"}, np.zeros((1, 1)), conditions)
    with scratch_folder(workspace) as case:
        copy_files(geometry | reference.core, case)
        write_bare_system(case)
        for name, text in (("transportProperties", "DT 0;"), ("fvOptions", sources)):
            write_data(case / "constant" / name, "dictionary", [text.encode()], binary=False)
        (case / "0").mkdir()  # one step of dT/dt = source, with no diffusion
        write_field(case / "0/T", cold)
        log = case / "log.selections"
        workspace.processes().run("laplacianFoam", case, log)
        if not (case / "1/T").is_file():
            failure = RunFailure("crashed", f"{summarise(log).error}.", str(log))
            raise kept_failure(workspace, "the cells of the sources cannot be found", failure)
        return read_field(case / "1/T", mesh).internal[:, 0]
