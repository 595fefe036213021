"""A surrogate's prediction as the fields that a run starts from."""

from pathlib import Path

from foamcgm.errors import FoamcgmError
from foamcgm.foam.fields import write_field
from foamcgm.study.case.reference import Reference
from foamcgm.study.designs.sets import DesignSet
from foamcgm.study.runs.cases import CaseWriter
from foamcgm.study.surrogates.model import open_model
from foamcgm.study.surrogates.prediction_writer import PredictionWriter


class PredictedStart:
    def __init__(self, reference: Reference, design_set: DesignSet) -> None:
        if not reference.workspace.control.steady:
            raise FoamcgmError(
                "--from-prediction is for steady cases: other starting fields would change the "
                "history of an unsteady one."
            )
        # Even a stale surrogate, or one that extrapolates, is only a first guess here.
        model = open_model(reference.workspace, None, use_stale=True)
        if not model.fields:
            raise FoamcgmError(f"the surrogate '{model.folder.name}' has no fields to start from.")
        self._writer = PredictionWriter(reference, model, design_set)
        self._inputs = model.inputs(design_set.designs)

    def write(self, writer: CaseWriter, number: int, folder: Path) -> None:
        # The fluxes that are there belong to another velocity field.
        if "U" in self._writer.names and "phi" not in self._writer.names:
            (folder / "phi").unlink(missing_ok=True)
        solved_at = self._writer.model.manifest.layout_parameters
        for name, field in self._writer.predicted(self._inputs[[number]]).items():
            write_field(folder / name, writer.to_start_from(field, folder / name, solved_at))
