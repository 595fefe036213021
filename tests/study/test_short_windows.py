"""A window of a few whole or broken cycles, over an output that repeats exactly."""

import numpy as np
import pytest

from foamcgm.study.runs.output_tables import Tables
from foamcgm.study.runs.outputs import Course, read_outputs
from foamcgm.study.settings.outputs import Output


def estimates(case, cycles, trend):
    times = np.linspace(2, 2 + cycles, int(80 * cycles) + 1)
    values = 1 + trend * times + np.sin(2 * np.pi * times + 0.7) + 0.3 * np.cos(4 * np.pi * times)
    table = case / "postProcessing/probe/0/table.dat"
    table.parent.mkdir(parents=True)
    np.savetxt(table, np.column_stack([times, values]), header="Time\tdrag", delimiter="\t")
    outputs = {name: Output("probe", "drag", statistic=name) for name in ("mean", "frequency")}
    return read_outputs(Tables(case), outputs, Course(times[-1], span=(times[0], times[-1])))


@pytest.mark.parametrize("cycles", [2, 2.5, 3, 3.7])
def test_what_repeats_exactly_neither_drifts_nor_is_unsure(tmp_path, cycles):
    found = estimates(tmp_path, cycles, 0)
    assert [one.value for one in found.values()] == pytest.approx([1, 1], rel=1e-3)
    assert all(one.drift < 1e-3 for one in found.values())
    assert (found["mean"].uncertainty or 0) < 1e-3


def test_a_trend_below_a_few_cycles_still_shows(tmp_path):
    assert estimates(tmp_path, 3, 0.05)["mean"].drift == pytest.approx(0.1 / 1.2, rel=0.2)
