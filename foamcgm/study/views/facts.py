"""What the sections of a report draw on, each read once."""

from functools import cached_property

from foamcgm.study.case.reference import Reference
from foamcgm.study.designs.sets import DesignSet
from foamcgm.study.ledger import models, records
from foamcgm.study.ledger.status import status
from foamcgm.study.manifests.runs import RunRecord
from foamcgm.study.results.search import Optimized
from foamcgm.study.search.outcome import stored_optimizations
from foamcgm.study.surrogates.model import open_model
from foamcgm.study.views.mesh_views import Views
from foamcgm.study.workspace import Workspace


class Facts:
    def __init__(self, workspace: Workspace, model: str | None) -> None:
        self.workspace, self.status = workspace, status(workspace)
        self.model = None
        if model or models.surrogate_names(workspace.folder):
            self.model = open_model(workspace, model, use_stale=True)

    @cached_property
    def views(self) -> Views | None:
        """None while there is no mesh: a report does not make one."""
        if self.status.cells is None or self.status.mesh_changes:
            return None
        return Views(Reference(self.workspace))

    @cached_property
    def sets(self) -> dict[str, DesignSet]:
        """The largest first."""
        by_size = sorted(self.status.sets, key=lambda tally: -tally.designs)
        return {tally.name: DesignSet.load(self.workspace, tally.name) for tally in by_size}

    @cached_property
    def records(self) -> dict[str, dict[int, RunRecord]]:
        """Of the runs on the study's own mesh. Those on a second one are no samples of it."""
        return {
            name: {} if design_set.request.mesh else records.read_records(self.workspace, name)
            for name, design_set in self.sets.items()
        }

    @cached_property
    def optimizations(self) -> list[Optimized]:
        return stored_optimizations(self.workspace)

    def with_unit(self, output: str) -> str:
        known = self.workspace.settings.outputs.get(output)
        return f"{output} ({known.unit})" if known and known.unit else output
