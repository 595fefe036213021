"""Where the case's script itself reads a parameter, it may do something else with another value."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, ExitStack

from foamcgm.errors import FoamcgmError, listed
from foamcgm.foam.inputs.case_files import CaseFiles
from foamcgm.foam.inputs.editing import Slot, with_numbers
from foamcgm.foam.inputs.meaning import meaning
from foamcgm.foam.layout import MESH
from foamcgm.foam.mesh import read_mesh, same_mesh
from foamcgm.study.case.dividing import OWN_STEPS, after_script
from foamcgm.study.case.mesher import Mesher
from foamcgm.study.case.reference import Reference
from foamcgm.study.case.trial import Trial, differing_fields, last_time
from foamcgm.study.ledger.current import CurrentCase, names_of
from foamcgm.study.ledger.inputs import Reads, with_files
from foamcgm.study.ledger.layout import plain_layout


def compare_with_script(
    reference: Reference,
    numbers: Mapping[Slot, str],
    run: Callable[[], AbstractContextManager[Trial]] | None,
) -> None:
    """`run` makes the trial of a run with these numbers, if any step reads them."""
    current, preparation = reference.current, reference.current.preparation
    texts = _edited_sources(current, numbers)
    if not (preparation and texts):
        return
    with ExitStack() as stack:
        seen = Mesher(current, stack).observe(with_script=True, texts=texts)
        if seen is None:
            return
        observer, mesh = seen.observer, read_mesh(seen.observer.mesh / MESH)
        if preparation.mesh_calls and not same_mesh(mesh, reference.mesh):
            raise FoamcgmError(
                "it changes the mesh, which all designs share. Vary the geometry with `shape`."
            )
        if not (preparation.compared and run and same_mesh(mesh, reference.mesh)):
            return
        ours = stack.enter_context(run())
        if not seen.solved:
            observer.provide_fields(unless_any=False)
            observer.run(after_script(reference.workspace))
        differing = differing_fields(ours.result, last_time(observer), mesh)
        if differing and ours.has_solved and not observer.failure:
            raise FoamcgmError(
                f"with another value, {seen.commands[-1]} gives another {listed(differing)} than a "
                "run does. It passes the number on, decides by it, or expands the file's macros. "
                f"Name the entry where the solver reads it. Or: {OWN_STEPS}"
            )


def _edited_sources(current: CurrentCase, numbers: Mapping[Slot, str]) -> Mapping[str, str]:
    """The case's own files with the numbers in them; none if the script reads none of those."""
    if current.preparation is None:
        return {}
    own = {
        slot._replace(file=name): digits
        for slot, digits in numbers.items()
        for name in _own_files(current, slot)
    }
    read = Reads.of(current.preparation.inputs).names
    sources = with_files(CaseFiles(current.case, {}), Reads(read | {slot.file for slot in own}))
    edited = with_numbers(sources, {s: digits for s, digits in own.items() if s.file in sources})
    is_read = any(
        meaning(sources, name) != meaning(edited, name) for name in read if name in sources
    )
    return edited.texts if is_read else {}


def _own_files(current: CurrentCase, slot: Slot) -> set[str]:
    paths = (current.layout.get(name) for name in names_of(slot, current.start, current.twins))
    own = [path for path in paths if path and not path.is_relative_to(current.frozen_folder)]
    names = {current.files.relative(path) for path in own}
    return names or {plain_layout(current.case).get(slot.file, slot.file)}
