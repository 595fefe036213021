"""Gives finished runs the outputs that the settings have gained since, from what is stored."""

from collections.abc import Collection, Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace

from foamcgm.errors import FoamcgmError
from foamcgm.study import store
from foamcgm.study.case.measures import Measures
from foamcgm.study.case.reference import Reference
from foamcgm.study.case.scratch import scratch_folder
from foamcgm.study.designs.sets import DesignSet, write_outputs
from foamcgm.study.ledger import records
from foamcgm.study.manifests import write_manifest
from foamcgm.study.manifests.runs import RunRecord
from foamcgm.study.runs.cases import CaseWriter
from foamcgm.study.runs.estimates import Estimate
from foamcgm.study.runs.outputs import Course, check_outputs, read_outputs, with_derived
from foamcgm.study.runs.post_processing import Stored, tables_of
from foamcgm.study.runs.second_mesh_cases import on_its_mesh, writer_for
from foamcgm.study.runs.snapshots import summary_of
from foamcgm.study.settings.outputs import BuiltIn, Output
from foamcgm.study.workspace import Workspace


def add_later_outputs(workspace: Workspace) -> None:
    """A run for which that cannot be done stays stale, and `run` says why."""
    if all(type(output) is Output for output in workspace.settings.outputs.values()):
        return
    reference = Reference(workspace)
    for name in store.folders_in(workspace.folder / "snapshots"):
        found = records.read_records(workspace, name).items()
        lacking = {n: new for n, record in found if (new := _later(reference, record))}
        if not lacking:
            continue
        with suppress(FoamcgmError, PermissionError):
            design_set = DesignSet.load(workspace, name)
            writer = writer_for(on_its_mesh(reference, design_set), design_set, None)
            for done, (number, names) in enumerate(lacking.items(), 1):
                with store.lock(workspace.folder, "runs", name, store.design_id(number)):
                    _add(writer, number, names)
                workspace.progress(f"Adding outputs to {name}", done, len(lacking), "")
            write_outputs(workspace, design_set)


def _later(reference: Reference, record: RunRecord) -> set[str]:
    """The outputs that are new or changed, if that is all, and none is a function object's."""
    freshness, outputs = reference.freshness, reference.workspace.settings.outputs
    changes = freshness.collect_changes(record.collect_inputs) if record.done else []
    if not changes or freshness.run_changes(record) != changes:
        return set()
    names = set(map(_output_of, changes))
    is_possible = all(name in outputs and type(outputs[name]) is not Output for name in names)
    return names if is_possible else set()


def _add(writer: CaseWriter, number: int, names: Collection[str]) -> None:
    workspace, design_set, reference = writer.workspace, writer.design_set, writer.reference
    settings, record = workspace.settings, records.read_record(workspace, design_set.name, number)
    if record is None or record.set != design_set.identity:
        return
    found = {
        name: Estimate(
            value,
            record.drifts.get(name),
            record.uncertainties.get(name),
            drifts=name in record.drifting,
        )
        for name, value in record.outputs.items()
    }
    built_in = {name: output for name, output in settings.built_in.items() if name in names}
    found |= _built_in(writer, number, record, built_in) if built_in else {}
    values = design_set.designs.values(number)
    exact = Measures(reference).at(writer.points(number), values)
    found = with_derived(found, settings.outputs, values | exact)
    anew = {n: o for n, o in settings.outputs.items() if n in names or not isinstance(o, Output)}
    check_outputs(found, anew, Course(record.times[-1], workspace.control.steady), lambda _: 0.0)
    # What the settings have dropped stays, for the day that it comes back, unless it is derived.
    inputs = record.collect_inputs
    gone = {_output_of(key) for key in inputs if key.lower().endswith(("/expression", "/ratio"))}
    gone, new = gone | anew.keys(), summary_of({name: found[name] for name in anew})
    for key, part in new.items():
        old = getattr(record, key)
        kept = [name for name in old if name not in gone]
        new[key] = kept + part if isinstance(part, list) else {n: old[n] for n in kept} | part
    new["outputs"] = {name: new["outputs"][name] for name in settings.outputs} | new["outputs"]
    now = reference.freshness.collect_inputs
    inputs = {key: text for key, text in inputs.items() if _output_of(key) not in gone}
    inputs |= {key: text for key, text in now.items() if _output_of(key) in anew}
    path = records.snapshot_folder(workspace, design_set.name, number) / records.RECORD
    write_manifest(path, replace(record, collect_inputs=inputs, **new))


def _output_of(key: str) -> str:
    """The output that a key of the settings belongs to, if any."""
    top, name, *_ = *key.split("/"), ""
    return name.strip('"') if top.lower() == "outputs" else ""


def _built_in(
    writer: CaseWriter, number: int, record: RunRecord, outputs: Mapping[str, BuiltIn]
) -> dict[str, Estimate]:
    workspace, name = writer.workspace, writer.design_set.name
    if workspace.settings.window:
        raise FoamcgmError("a history is collected with the run.")
    case, snapshot = (
        f(workspace, name, number) for f in (records.run_folder, records.snapshot_folder)
    )
    with ExitStack() as stack:
        if not (case / records.MARKER).is_file():
            case = stack.enter_context(scratch_folder(workspace))
            writer.write_inputs(case, number, writer.points(number))
        stored = Stored(case, snapshot, record.times[-1], record.fields)
        tables = stack.enter_context(tables_of(writer.reference, stored, outputs))
        is_converged = record.converged_at is not None
        course = Course(record.times[-1], workspace.control.steady, is_converged)
        return read_outputs(tables, outputs, course)
