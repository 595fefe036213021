"""Proves that the solver works out the built-in outputs, from fields that are up to date."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager

from foamcgm.errors import FoamcgmError, listed, suggest
from foamcgm.foam import control
from foamcgm.foam.dictionary import Dictionary
from foamcgm.foam.expansion import parse_dictionary
from foamcgm.foam.inputs.case_files import CaseFiles
from foamcgm.foam.layout import CONTROL
from foamcgm.foam.results import Results
from foamcgm.study.case.built_in import function_objects
from foamcgm.study.case.reference import Reference
from foamcgm.study.case.scratch import kept_failure
from foamcgm.study.case.trial import Trial, differing_fields
from foamcgm.study.runs.cases import EXECUTING, for_functions
from foamcgm.study.runs.output_tables import Tables
from foamcgm.study.settings.outputs import BuiltIn

NEEDS = "A force needs a flow solver, and a heat flow one with a thermophysical model."

# A trial with these entries in its controlDict.
Trying = Callable[[Mapping[str, object]], AbstractContextManager[Trial]]


class OutputProver:
    def __init__(self, reference: Reference, files: CaseFiles, trying: Trying) -> None:
        self._reference, self._files, self._trying = reference, files, trying
        self._outputs = reference.workspace.settings.built_in

    def prove(self) -> None:
        if self._outputs:
            self._prove(self._outputs)

    def makers(self, cold: Trial) -> list[str]:
        """The case's function objects that make a field for an output, and skip steps."""
        start = self._reference.current.start
        made = {
            name: output
            for name, output in self._outputs.items()
            if output.request.field and not self._files.stored_as(f"{start}/{output.request.field}")
        }
        makers = [name for name in _skipping(cold) if self._needs(made, name)] if made else []
        if not makers:
            return []
        with self._trying(for_functions(makers, EXECUTING)) as often:
            if differing := differing_fields(often.result, cold.result, self._reference.mesh):
                raise FoamcgmError(
                    f"{listed(made)} would see old values, since {listed(makers)} in {CONTROL} "
                    f"does not run at each step, and doing so changes {listed(differing)}. Give "
                    "it `executeControl timeStep; executeInterval 1;`."
                )
        return makers

    def _needs(self, outputs: Mapping[str, BuiltIn], function: str) -> bool:
        with self._trial(outputs, f"{function} {{ enabled false; }}") as without:
            return not all(map(Tables(without.case).has, outputs.values()))

    def _trial(
        self, outputs: Mapping[str, BuiltIn], more: str = ""
    ) -> AbstractContextManager[Trial]:
        functions = function_objects(self._reference, self._files, outputs)
        return self._trying({"functions": f"{{ {more} {functions} }}"})

    def _prove(self, outputs: Mapping[str, BuiltIn]) -> None:
        with self._trial(outputs) as tried:
            if tried.failure and not tried.has_solved:
                if len(outputs) > 1:  # to name the one that fails
                    for name, output in outputs.items():
                        self._prove({name: output})
                what = f"the solver cannot work out {listed(outputs)}"
                workspace = self._reference.workspace
                raise FoamcgmError(kept_failure(workspace, what, tried.failure, NEEDS))
            tables, results = Tables(tried.case), Results(tried.case, self._reference.mesh)
            for name, output in outputs.items():
                if not tables.has(output):
                    fields = results.names(results.times[-1])
                    known = suggest(output.request.field or "?", fields, "It writes")
                    raise FoamcgmError(
                        f"{output.place}: output {name}: the solver lacks a field or a model for "
                        f"it. {known} {NEEDS}"
                    )


def _skipping(cold: Trial) -> list[str]:
    """As OpenFOAM reads them, so with those of #includeFunc."""
    path = cold.case / CONTROL
    entries = parse_dictionary(control.evaluated(path) or "", path)
    functions = entries.section("functions") or Dictionary()
    return [
        name
        for name in functions
        if (own := functions.section(name))
        and (own.text("executeControl", "timeStep"), own.text("executeInterval", "1"))
        != ("timeStep", "1")
    ]
