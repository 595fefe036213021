"""An unsteady prediction in memory."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from foamcgm.errors import FoamcgmError, suggest
from foamcgm.numerics.arrays import Array
from foamcgm.rom.unsteady.flow import Forecast
from foamcgm.study.manifests.models import SurrogateManifest
from foamcgm.study.results.unsteady import DISPLACEMENT
from foamcgm.study.settings.window import times_of
from foamcgm.study.surrogates.flow_files import OUTPUTS

Times = str | Sequence[float] | Array | None


@dataclass(frozen=True)
class Playback:
    """One design at some times. A field's values are its cells, then its patch faces."""

    times: Array
    fields: dict[str, Array]  # (times, values, components)
    displacement: Array | None  # (times, points, 3), from the design's mesh at rest
    histories: dict[str, Array]  # (times,), of the outputs
    field_deviations: dict[str, Array]  # (values, components): of the error, over these times
    history_deviations: dict[str, float]
    period: float | None
    regime: str

    @classmethod
    def of(
        cls,
        forecast: Forecast,
        manifest: SurrogateManifest,
        times: Array,
        names: Sequence[str] | None,
    ) -> Self:
        assert manifest.unsteady is not None
        known, scales = manifest.fields, manifest.unsteady.scales
        fields, deviations = {}, {}
        for name in known if names is None else names:
            refuse_unknown("field", name, known)
            components, (low, high) = known[name].components, known[name].bounds
            fields[name] = forecast.values(name, times).reshape(len(times), -1, components)
            if low is not None or high is not None:
                np.clip(fields[name], low, high, out=fields[name])
            deviations[name] = forecast.deviation(name, times).reshape(-1, components)
        histories, history_deviations = {}, {}
        if scales:
            factors = np.array(list(scales.values()))
            histories = dict(
                zip(scales, (forecast.values(OUTPUTS, times) * factors).T, strict=True)
            )
            history_deviations = dict(
                zip(scales, (forecast.deviation(OUTPUTS, times) * factors).tolist(), strict=True)
            )
        displacement = fields.pop(DISPLACEMENT, None)
        period, regime = forecast.period, forecast.regime.name
        return cls(
            times, fields, displacement, histories, deviations, history_deviations, period, regime
        )


def times_for(forecast: Forecast, given: Times, extrapolate: bool) -> Array:
    """By default the window, about as finely as the runs were written."""
    alignment = forecast.alignment
    if given is not None:
        times = times_of(given if isinstance(given, str) else list(given))
        if forecast.period and times[0] < alignment.start - alignment.step and not extrapolate:
            raise FoamcgmError(
                f"time {times[0]:g} lies before the runs' window, which starts at "
                f"{alignment.start:g}, and the flow may still be starting then. Ask for later "
                "times, or pass --extrapolate for the settled cycle."
            )
        return times
    # Writes that fall a little early or late should not give every folder a long name.
    step = float(f"{alignment.step:.3g}")
    whole = step * np.arange(round(alignment.start / step), round(alignment.end / step) + 1)
    if abs(whole[0] - alignment.start) > step / 10 or abs(whole[-1] - alignment.end) > step / 10:
        whole = np.linspace(alignment.start, alignment.end, max(len(whole), 2))
    return times_of(whole.tolist())


def refuse_unknown(
    kind: str, name: str, known: Collection[str], where: str = "the surrogate"
) -> None:
    if name not in known:
        raise FoamcgmError(f"{where} has no {kind} '{name}'. {suggest(name, known)}")
