"""The result of `fit`, from what it stored."""

from pathlib import Path

from foamcgm.rom.score import HeldOutScore, Score
from foamcgm.study.manifests.models import FlowRecord, RegimeRecord, SurrogateManifest
from foamcgm.study.results.quantity import Quantity
from foamcgm.study.results.surrogates import Fitted
from foamcgm.study.results.unsteady import RegimeSummary


def fitted(folder: Path, manifest: SurrogateManifest) -> Fitted:
    flow = manifest.unsteady
    return Fitted(
        folder.name,
        folder,
        list(manifest.sets),
        len(manifest.runs),
        manifest.left_out,
        _quantities(manifest),
        [_regime(regime, flow, manifest.runs) for regime in flow.regimes] if flow else [],
        flow.scores if flow else [],
        manifest.doubts,
        {name: field.left_out for name, field in manifest.fields.items() if field.left_out},
        manifest.beyond,
        manifest.two_valued,
    )


def _quantities(manifest: SurrogateManifest) -> list[Quantity]:
    """Of unsteady runs, a field's errors are those of its history in the largest regime."""
    fields = [_quantity(name, "field", r.score, r.test) for name, r in manifest.fields.items()]
    if flow := manifest.unsteady:
        histories = next(regime.quantities for regime in flow.regimes if regime.quantities)
        fields = [
            _quantity(name, "field", histories[name].score, flow.test.get(name))
            for name in manifest.fields
        ]
    outputs = [_quantity(name, "output", r.score, r.test) for name, r in manifest.outputs.items()]
    return fields + outputs


def _regime(regime: RegimeRecord, flow: FlowRecord, runs: list[str]) -> RegimeSummary:
    names, alignment = [runs[run] for run in regime.runs], regime.alignment
    if alignment is None:
        return RegimeSummary(regime.name, names, None, [], None, [])
    quantities = [
        _quantity(name, "field", history.score, flow.test.get(name))
        for name, history in regime.quantities.items()
    ]
    quantities += [_quantity(name, "output", r.score, None) for name, r in regime.outputs.items()]
    by, window = "phase" if alignment.by_phase else "time", [alignment.start, alignment.end]
    return RegimeSummary(regime.name, names, by, window, alignment.period, quantities)


def _quantity(name: str, kind: str, score: Score, test: HeldOutScore | None) -> Quantity:
    return Quantity(
        name,
        kind,
        **{key: value for key, value in vars(score).items() if key != "chance"},
        useless=score.is_useless,
        test_error=test.error if test else None,
        test_coverage=test.coverage if test else None,
    )
