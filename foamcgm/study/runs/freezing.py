"""Readies a case for solving: its steps known, its proofs made, and its files frozen."""

from functools import lru_cache

from foamcgm.errors import FoamcgmError
from foamcgm.foam import installation
from foamcgm.foam.inputs.case_files import CaseFiles
from foamcgm.foam.layout import CONTROL
from foamcgm.study import store
from foamcgm.study.case.dividing import OWN_STEPS
from foamcgm.study.case.frozen import Frozen, freeze_files
from foamcgm.study.case.measures import Measures
from foamcgm.study.case.parameters import own_values
from foamcgm.study.case.reference import Reference, ensure_reference, is_out_of_date, prepare
from foamcgm.study.case.survey import ensure_survey
from foamcgm.study.ledger.current import CurrentCase
from foamcgm.study.ledger.inputs import Reads, differences
from foamcgm.study.manifests.case import FROZEN, PROOF_FILE, Proof
from foamcgm.study.runs.proving.proofs import DoesNotStart, Prover, proof_settings
from foamcgm.study.workspace import Workspace


@lru_cache(maxsize=8)
def ensure_frozen(workspace: Workspace, elsewhere: bool = False) -> Frozen:
    """Once for each command. The proofs are made again only after a change to what they rest on.

    Runs that are solved `elsewhere` may have a solver or a library that is not here.
    """
    reference = ready_to_solve(workspace)
    current = reference.current
    # A mistake in a geometric output shows before any solver time is spent.
    Measures(reference).at(reference.mesh.points, own_values(workspace))
    with store.lock(workspace.folder, FROZEN):
        kept, files = freeze_files(current)
        proof = current.stored(PROOF_FILE, Proof)
        if not (proof and _holds(proof, current, files)):
            prover = Prover(reference, files)
            try:
                proof = prover.prove()
            except DoesNotStart:
                if not elsewhere:
                    raise
                proof = prover.unproved()
        if workspace.settings.shape:
            ensure_survey(reference)
        return Frozen.save(current, kept, proof)


def ready_to_solve(workspace: Workspace, again: bool = False) -> Reference:
    """The reference, once the case's steps are known and a run is proved to be the case's own."""
    if (stop := workspace.control.stop) in ("writeNow", "noWriteNow"):
        raise FoamcgmError(
            f"{CONTROL} says stopAt {stop}, so the case stops after one step. If that is left "
            "from stopping a run, set stopAt endTime."
        )
    preparation = ensure_reference(workspace).current.preparation
    if installation.find():
        again = bool(preparation and (not preparation.complete or (again and preparation.compared)))
        prepare(workspace, again)
    elif workspace.script and workspace.given_steps("solve") is None and is_out_of_date(workspace):
        installation.require()  # only running the script tells its steps
    reference = Reference(workspace)
    if (preparation := reference.current.preparation) and preparation.fault:
        raise FoamcgmError(preparation.fault)
    if preparation and preparation.measures_mesh and workspace.settings.shape:
        raise FoamcgmError(
            f"{preparation.measures_mesh}, so each shape may need other numbers. {OWN_STEPS}"
        )
    return reference


def _holds(proof: Proof, current: CurrentCase, files: CaseFiles) -> bool:
    now = current.solve_inputs(Reads.of(proof.inputs), (), files)
    return proof.settings == proof_settings(current) and not differences(proof.inputs, now)
