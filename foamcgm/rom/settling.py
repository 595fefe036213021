"""What a history settles to, and how sure that is.

A history either approaches a value, and then its end is the best guess, or it goes on oscillating
about one, and then its mean after the start-up is. Times are (rows,), rising but not evenly spaced.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from foamcgm.numerics.arrays import Array
from foamcgm.rom.cycles import Periodicity, find_period

FEWEST_ROWS = 6
SAMPLES = 400
LATEST_START = 0.8  # of the history
SLOWEST_DECAY = 0.9  # from one stretch to the next; what decays less is taken to decay by this
NEGLIGIBLE = 1e-5  # of the value: an oscillation below it is not worth averaging
PRECISE = 1e-4  # of the value: a mean that needs no search for whole cycles
BATCHES = 8
LEAST_GROWTH = 1.3  # of an oscillation, over the last third of a history
LEAST_STEADY_GROWTH = 1.02  # the same, if it does not slow down


@dataclass(frozen=True)
class Settled:
    value: float
    uncertainty: float  # the size of its likely error
    start: float  # the time at which the start-up ends
    drifts: bool  # whether it is still on its way, so that a longer run would give another value


def settle(times: Array, values: Array) -> Settled:
    even = np.linspace(times[0], times[-1], min(len(times), SAMPLES))
    samples = np.interp(even, times, values)
    late = float(even[int(LATEST_START * len(even))])
    best = Settled(float(values[-1]), _way_to_go(times, values), late, True)
    if best.uncertainty <= NEGLIGIBLE * abs(best.value):
        return best
    first = float(even[_start_up(samples)])
    # What is left of the start-up may hide below the oscillation, and then shows as a drift.
    for start in np.linspace(first, late, 4):
        if mean := _mean_from(times, values, float(start)):
            # A mean without drift is preferred: a shorter one may be surer by chance.
            margin = (1.0 if mean.drifts else 2.0) if best.drifts else 0.3
            if mean.uncertainty < margin * best.uncertainty:
                best = mean
            if not best.drifts and best.uncertainty < PRECISE * abs(best.value):
                break
    return best


def settle_swing(times: Array, values: Array) -> Settled:
    """The same for the size of its oscillation: the deviation over the cycle before each time."""
    ends, swings, length = _swings(times, values)
    settled, late = settle(ends, swings), swings[int(0.6 * len(swings)) :: 5]
    if abs(late[-1] - late[0]) < 0.7 * np.abs(np.diff(late)).sum():  # it wanders, and heads nowhere
        settled = replace(settled, uncertainty=min(settled.uncertainty, float(np.ptp(late))))
    return replace(
        settled, start=max(min(settled.start - length, times[-1] - 3 * length), times[0])
    )


def is_growing(times: Array, values: Array, least: float) -> bool:
    """Whether an oscillation above `least` grows exponentially, as an instability does at first."""
    third = (times[-1] - times[0]) / 3
    late, after_start = times >= times[-1] - third, times >= times[0] + third
    if np.std(values[late]) <= least:
        return False
    if not _oscillates(times[late], values[late]):  # too few cycles to follow their size
        has_grown = np.std(values[late]) > LEAST_GROWTH * np.std(values[after_start & ~late])
        return bool(has_grown and _oscillates(times[after_start], values[after_start]))
    ends, swings, _ = _swings(times, values)
    logarithms = np.log(swings[ends >= times[late][0]] + np.finfo(float).tiny)
    is_steady_rise = np.corrcoef(np.arange(len(logarithms)), logarithms)[0, 1] > 0.98
    first, second = np.diff(logarithms[[0, len(logarithms) // 2, -1]])
    least_growth = LEAST_STEADY_GROWTH if second > 0.9 * first else LEAST_GROWTH
    return bool(is_steady_rise and first + second > math.log(least_growth))


def chatter(values: Array) -> float:
    """How far the last rows jump back and forth, as those of an unstable solver do. Else zero."""
    steps = np.diff(values[-max(len(values) // 4, 24) :])
    alternates = steps[1:] @ steps[:-1] < -0.75 * (steps @ steps)
    return float(np.median(np.abs(steps))) if alternates else 0.0


def lacks_cycles(times: Array, values: Array, least: float) -> bool:
    """Whether its second half varies by more than `least`, and holds no two cycles."""
    half = len(times) // 2
    return bool(np.std(values[half:]) > least) and not find_period(
        times[half:], values[half:, None]
    )


def _swings(times: Array, values: Array) -> tuple[Array, Array, float]:
    """Times, the deviation over the stretch before each, and its length: a cycle, if it has any."""
    span, half = times[-1] - times[0], len(times) // 2
    length = find_period(times[half:], values[half:, None]) or span / 10
    ends = np.linspace(times[0] + length, times[-1], SAMPLES // 2)
    stretches = ends[:, None] - length * np.linspace(0, 1, 128, endpoint=False)
    return ends, np.interp(stretches, times, values).std(axis=1), length


def _way_to_go(times: Array, values: Array) -> float:
    """From how much less the values range in the last stretch than in the one before."""
    found, span = [], times[-1] - times[0]
    for share in (0.1, 0.2):
        rows = max(len(times) - 1 - int(np.searchsorted(times, times[-1] - share * span)), 2)
        last, before = _range(values[-rows - 1 :]), _range(values[-2 * rows - 1 : -rows])
        decay = min(last / before, SLOWEST_DECAY) if before else SLOWEST_DECAY
        net = min(abs(values[-1] - values[-rows - 1]), last)
        found.append(float(net * decay / (1 - decay) + last - net))
    return max(found)


def _range(values: Array) -> float:
    """Without the spikes of a restart."""
    return float(np.ptp(np.quantile(values, [0.05, 0.95]))) / 0.9


def _start_up(samples: Array) -> int:
    """The start that gives the rest the least standard error: the rule known as MSER."""
    backwards, counts = (samples - samples[-1])[::-1], np.arange(1, len(samples) + 1)
    variances = np.cumsum(backwards**2) / counts - (np.cumsum(backwards) / counts) ** 2
    return int((variances / counts)[::-1][: int(LATEST_START * len(samples)) + 1].argmin())


def _mean_from(times: Array, values: Array, start: float) -> Settled | None:
    """Over whole cycles, if there are any. None without oscillation."""
    times, values = times[times >= start], values[times >= start]
    if len(times) < 2 * FEWEST_ROWS or not _oscillates(times, values):
        return None
    span = times[-1] - times[0]
    plain = _of_batches(times, values, BATCHES, span / BATCHES)
    if plain.uncertainty < PRECISE * abs(plain.value):
        return plain
    stride = math.ceil(len(times) / SAMPLES)
    period = Periodicity.of(times[::stride], values[::stride, None]).cycle
    if not period or span < 2 * period:
        return plain
    length = period * math.ceil(span // period / BATCHES)
    return _of_batches(times, values, int(span // length), length)


def _of_batches(times: Array, values: Array, count: int, length: float) -> Settled:
    """From the means of the last `count` stretches of that length."""
    ends = times[-1] - length * np.arange(count, -1, -1)
    integral = np.append(0, np.cumsum(np.diff(times) * (values[1:] + values[:-1]) / 2))
    means = np.diff(np.interp(ends, times, integral)) / length
    places = np.linspace(-1, 1, count)
    rise = float(places @ means / (places @ places))  # from the middle to the last batch
    scatter = np.linalg.norm(means - means.mean() - rise * places) / math.sqrt(max(count - 2, 1))
    drifts = bool(abs(rise) > 3.5 * scatter / np.linalg.norm(places))
    error = math.hypot(np.std(means, ddof=1) / math.sqrt(count), (3 if drifts else 0.5) * rise)
    return Settled(float(means.mean()), error, float(ends[0]), drifts)


def _oscillates(times: Array, values: Array) -> bool:
    """Whether it crosses its own trend twice in each half."""
    about = values - np.polynomial.Polynomial.fit(times, values, 1)(times)
    crossings = times[1:][np.diff(np.sign(about)) != 0]
    middle = (times[0] + times[-1]) / 2
    return min(np.sum(crossings < middle), np.sum(crossings >= middle)) >= 2
