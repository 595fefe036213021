"""Proves by trials of the first steps that the steps, the parameters and a warm start work."""

import filecmp
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from pathlib import Path

from foamcgm.errors import FoamcgmError, blaming, listed
from foamcgm.foam import control
from foamcgm.foam.averaging import averaging, mean_of
from foamcgm.foam.dictionary import Dictionary
from foamcgm.foam.inputs.case_files import CaseFiles
from foamcgm.foam.inputs.editing import Slot, without_formulas
from foamcgm.foam.inputs.meaning import meaning, statements
from foamcgm.foam.inputs.resolving import resolved
from foamcgm.foam.inputs.trees import files_under
from foamcgm.foam.layout import existing, time_folders
from foamcgm.foam.results import Results
from foamcgm.foam.tables import table_files
from foamcgm.study import store
from foamcgm.study.case import parameters
from foamcgm.study.case.reads import reads_of
from foamcgm.study.case.reference import Reference
from foamcgm.study.case.scratch import kept_failure
from foamcgm.study.case.survey import ensure_survey
from foamcgm.study.case.trial import Trial, can_try, trial
from foamcgm.study.designs.sets import Designs, DesignSet
from foamcgm.study.ledger.current import CurrentCase, with_values
from foamcgm.study.ledger.freshness import BOUNDS
from foamcgm.study.ledger.inputs import Reads
from foamcgm.study.manifests import write_manifest
from foamcgm.study.manifests.case import PROOF_FILE, Proof
from foamcgm.study.runs import snapshots
from foamcgm.study.runs.cases import EVERY_STEP, CaseWriter, for_functions
from foamcgm.study.runs.conditions import differing_boundaries
from foamcgm.study.runs.output_tables import Tables, sparse_functions
from foamcgm.study.runs.outputs import read_outputs
from foamcgm.study.runs.proving.outputs import OutputProver
from foamcgm.study.runs.proving.reference_speed import check_reference_speeds
from foamcgm.study.runs.proving.script_effects import compare_with_script
from foamcgm.study.runs.proving.stream import Stream
from foamcgm.study.runs.starts import WarmStart
from foamcgm.study.runs.steps import steps_of
from foamcgm.study.settings.outputs import Output
from foamcgm.study.settings.settings import Settings
from foamcgm.study.store.fingerprints import Fingerprint
from foamcgm.study.workspace import SETTINGS

NO_NUMBER = "noNumber"
UNPROVED = f"If you are sure of it, set run {{ prove no; }} in {SETTINGS}."


class DoesNotStart(FoamcgmError):
    """The steps fail before a solver has made its first steps."""


def proof_settings(current: CurrentCase) -> Fingerprint:
    """What the proofs rest on, besides the files that the steps read."""
    workspace, preparation = current.workspace, current.preparation
    settings = workspace.settings
    found = workspace.settings_inputs(
        "parameters", "run/prove", *(["outputs"] if settings.warm else [])
    )
    return {key: text for key, text in found.items() if not BOUNDS.fullmatch(key)} | {
        "script": store.digest(repr(preparation.inputs if preparation else None)),
        "0": repr(_newer_in_0(current)),
        **_of_outputs(settings),
        "functions": " ".join(
            sparse_functions(workspace.control, settings.outputs, workspace.control.steady)
        ),
    }


def _of_outputs(settings: Settings) -> Fingerprint:
    functions = sorted({o.function for o in settings.outputs.values() if isinstance(o, Output)})
    return {"outputs": " ".join(functions)} if settings.built_in or settings.parameters else {}


def _newer_in_0(current: CurrentCase) -> dict[str, int]:
    """Of a case without script or steps: the fields in 0 that are not as in 0.orig."""
    if current.workspace.script or current.workspace.given_steps("solve") is not None:
        return {}
    pairs = (
        (current.case / name, path)
        for name, path in current.layout.items()
        if name.startswith("0/")
    )
    return {
        own.name: own.stat().st_mtime_ns
        for own, original in pairs
        if own.is_file()
        and own.stat().st_mtime_ns > original.stat().st_mtime_ns
        and not filecmp.cmp(own, original, shallow=False)
    }


class Prover:
    def __init__(self, reference: Reference, files: CaseFiles) -> None:
        self.reference, self.current, self.files = reference, reference.current, files
        self.workspace, self.settings = reference.workspace, reference.workspace.settings
        self.own = parameters.own_values(self.workspace)
        self.solving: list[int] = []
        self._warm: WarmStart | None = None
        self.outputs = OutputProver(reference, files, lambda more: self._trial({}, entries=more))

    def prove(self, inspect: Callable[[Trial], object] = lambda trial: None) -> Proof:
        """`inspect` is shown the trial of the case as it is."""
        current = self.current
        if not can_try(self.workspace):
            return self.unproved()
        with self.workspace.busy("Trying the solver"), ExitStack() as stack:
            cold = stack.enter_context(self._trial({}))
            self._check_start(cold, "the case")
            self.solving = cold.solving
            inspect(cold)
            self.outputs.prove()
            executed = self.outputs.makers(cold)
            if self.settings.shape:
                ensure_survey(self.reference, cold)
            self._compare_with_0(cold)
            trials = [cold]
            if self.settings.warm:
                trials.append(self._warm_trial(stack, cold))
            reads = reads_of(current, self.files, trials)
            effects = {}
            for name in self.own:
                with blaming(f"{self.settings.parameters[name].place}: parameter {name}"):
                    effects[name] = self._prove_parameter(name, reads, trials)
            every_step, averaged = self._every_step(cold), self._averaged(cold)
        proof = Proof(
            inputs=current.solve_inputs(reads, (), self.files),
            settings=proof_settings(current),
            solving=self.solving,
            every_step=every_step,
            effects=effects,
            averaged=averaged,
            executed=executed,
        )
        write_manifest(current.frozen_folder / PROOF_FILE, proof)
        return proof

    def unproved(self) -> Proof:
        inputs = self.current.solve_inputs(reads_of(self.current, self.files, []), (), self.files)
        return Proof(inputs=inputs, settings={}, solving=[], every_step=[], effects={})

    def _with(self, digits: Mapping[Slot, str]) -> CaseFiles:
        return with_values(self.files, digits, self.current.start, self.current.twins)

    def _trial(
        self, digits: Mapping[Slot, str], warm: bool = False, entries: Mapping[str, object] = {}
    ) -> AbstractContextManager[Trial]:
        files = self._with(digits)
        if NO_NUMBER in digits.values():
            files = without_formulas(files, files, NO_NUMBER)
        files = self.reference.with_mesh(files)
        given = self.workspace.given_steps("warm") if warm else None
        first, main = steps_of(self.current.steps, self.solving, self.current.solver, given)
        writer = CaseWriter(self.reference, DesignSet.unsaved(Designs(1), []))

        def before(case: Path, step: int) -> None:
            if step == len(first) and warm and self._warm:
                self._warm.write(writer, 0, case / self.current.start)
            if step == len(first) and entries:
                control.override(case, entries)

        return trial(self.workspace, files, [step.command for step in first + main], before)

    def _check_start(self, one: Trial, what: str) -> None:
        steps = ", ".join(self.current.steps)
        if one.failure and not one.has_solved:
            advice = f"The steps were {steps}; steps {{ solve (...); }} in {SETTINGS} sets others."
            raise DoesNotStart(
                kept_failure(self.workspace, f"{what} does not run", one.failure, advice)
            )
        if one.result is None or float(one.result.name) <= float(self.current.start):
            raise FoamcgmError(f"{steps} wrote no time folder, so there is nothing to collect.")
        results = Results(one.case, self.reference.mesh)
        results.moved_points(results.times[-1])  # refuses a mesh that changes its topology

    def _compare_with_0(self, cold: Trial) -> None:
        """Someone who starts the solver by hand solves from 0, and may have edited that."""
        if not _newer_in_0(self.current):
            return
        own = {name: self.current.case / name for name in files_under(self.current.case, "0")}
        files = resolved(
            CaseFiles(self.current.case, {**self.current.layout, **own, **self.reference.core})
        )
        with trial(self.workspace, files, self.current.steps[-1:]) as by_hand:
            theirs = by_hand.result if by_hand.has_solved else None
            if differing := differing_boundaries(self.reference, cold.case, cold.result, theirs):
                raise FoamcgmError(
                    f"runs start from 0.orig, and 0 has since been given other conditions: "
                    f"{listed(differing)}. Make the change in 0.orig too, or remove 0."
                )

    def _warm_trial(self, stack: ExitStack, cold: Trial) -> Trial:
        """From the cold trial's result, as runs start from the solved reference."""
        solution = cold.observer.scratch.folder
        snapshots.save_start(self.reference, cold.case, solution)
        self._warm = WarmStart(self.reference, solution / snapshots.START)
        warm = stack.enter_context(self._trial({}, warm=True))
        self._check_start(warm, "a warm start")
        self._compare_starts(cold, warm)
        return warm

    def _compare_starts(self, cold: Trial, warm: Trial) -> None:
        advice = "Mend steps/warm, or start cold."
        functions = {o.function for o in self.settings.outputs.values() if isinstance(o, Output)}
        for function in sorted(functions):
            if table_files(cold.case, function) and not table_files(warm.case, function):
                raise FoamcgmError(f"a warm start writes no table of {function}. {advice}")
        if differing := differing_boundaries(self.reference, cold.case, cold.result, warm.result):
            raise FoamcgmError(
                f"a warm start has other boundary conditions than a cold one, in "
                f"{listed(differing)}. {advice}"
            )

    def _prove_parameter(self, name: str, reads: Reads, unchanged: Sequence[Trial]) -> list[str]:
        """Returns the entries that it changes."""
        parameter, own = self.settings.parameters[name], self.own[name]
        far = max(parameter.low, parameter.high, key=lambda end: abs(end - own))
        other = parameters.numbers_of(self.workspace, {name: far})
        effects = changed_entries(self.files, self._with(other), reads.names)
        # At both ends, since a script may take another branch at either.
        for end in (parameter.low, parameter.high):
            numbers = parameters.numbers_of(self.workspace, {name: end})
            compare_with_script(
                self.reference, numbers, partial(self._trial, numbers) if effects else None
            )
        if not effects:
            raise FoamcgmError(
                f"no step of a run reads {parameter.slot.file}, so every design would be the same. "
                "What makes the mesh cannot vary; use `shape` for that."
            )
        with self._trial(other) as cold:
            if not cold.has_solved:
                return effects
            check_reference_speeds(self.reference, name, own, unchanged[0], cold)
            if cold.outcome() == unchanged[0].outcome():
                # It may act later. If a word does as well as a number, nothing looks it up.
                with self._trial({**other, parameter.slot: NO_NUMBER}) as spoilt:
                    if not spoilt.failure and spoilt.outcome() == cold.outcome():
                        raise FoamcgmError(
                            f"'{parameter.slot.entry}' in {parameter.slot.file} has no effect: "
                            "nothing looks it up in the first steps, or a step overwrites it. "
                            + UNPROVED
                        )
            elif self.settings.warm:
                self._prove_warm(other, cold, unchanged[1])
        return effects

    def stream_with(self, digits: Mapping[Slot, str]) -> Stream | None:
        with self._trial(digits) as tried:
            return Stream.of(Results(tried.case, self.reference.mesh)) if tried.has_solved else None

    def _prove_warm(self, other: Mapping[Slot, str], cold: Trial, unchanged: Trial) -> None:
        with self._trial(other, warm=True) as warm:
            self._check_start(warm, "a warm start")
            self._compare_starts(cold, warm)
            if warm.outcome() == unchanged.outcome():
                raise FoamcgmError(
                    "it has no effect after a warm start, which replaces the initial "
                    "fields. Start cold."
                )

    def _every_step(self, cold: Trial) -> list[str]:
        """The function objects that would leave out rows that are needed, and can write them."""
        own, outputs = control.Control.of(cold.case), self.settings.outputs
        wanted, needed = (sparse_functions(own, outputs, every) for every in (own.steady, False))
        choices = [wanted, needed] if wanted != needed else [needed]
        return next((some for some in choices if some and self._can_write_often(cold, some)), [])

    def _averaged(self, cold: Trial) -> list[str]:
        """Of a steady case, the fields whose means it writes without any other change."""
        if not control.Control.of(cold.case).steady:
            return []
        results = Results(cold.case, self.reference.mesh)
        last, start = results.times[-1], float(self.current.start)
        asked = [name for name in self.settings.fields if name in results.names(last)]
        fields = sorted({*asked, *snapshots.solved_fields(results, self.reference)})
        with self._trial({}, entries=averaging(fields, start, start)) as tried:
            theirs, ours = tried.outcome().keys(), cold.outcome().keys()
            if not (tried.has_solved and tried.result and ours <= theirs):
                return []
            return [name for name in fields if existing(tried.result / mean_of(name))]

    def _can_write_often(self, cold: Trial, functions: list[str]) -> bool:
        outputs = self.settings.outputs.items()
        theirs = {n: o for n, o in outputs if isinstance(o, Output) and o.function in functions}
        with self._trial({}, entries=for_functions(functions, EVERY_STEP)) as often:
            try:
                read_outputs(Tables(often.case), theirs)
            except FoamcgmError:  # one needs a field that another has yet to make
                return False
            # One that writes fields too would fill the disk.
            return len(time_folders(often.case)) == len(time_folders(cold.case))


def changed_entries(before: CaseFiles, after: CaseFiles, names: Iterable[str]) -> list[str]:
    """Among these files."""
    found = []
    for name in sorted(filter(before.__contains__, names)):
        if meaning(before, name) != meaning(after, name):
            old, new = (
                statements(files.survey(name)[0] or Dictionary(), name) for files in (before, after)
            )
            found += [f"{name} {key}" for key in new if new[key] != old.get(key)] or [name]
    return found
