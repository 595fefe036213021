import os

import pytest

from foamcgm.foam.tables import read_table, table_files


def table(case, files):
    for age, (name, text) in enumerate(files.items()):
        path = case / "postProcessing/f" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        os.utime(path, (1e9 + age, 1e9 + age))
    (paths,) = table_files(case, "f").values()
    return read_table(paths)


@pytest.mark.parametrize(
    ("text", "column"),
    [
        ("# Force\n# Time\ttotal_x total_y total_z\n1 4 5 6\n", "total_y"),
        (
            "# Time (total_x total_y total_z)\t(pressure_x pressure_y pressure_z)\n1 (4 5 6) (7 8 9)\n",
            "total_y",
        ),
        (
            "# Time forces(pressure viscous) moments(pressure viscous)\n1 ((1 2 3) (4 5 6)) ((0 0 0) (0 0 0))\n",
            "forces_viscous_y",
        ),
        ("# Probe 0 (0 0 0)\n# Time 0 1\n1 (1 2 3) (4 5 6)\n", "1_y"),
        ("#  Probe 0 1\n#   Time\n1 4 5\n", "1"),
        ("# Time\tsum(phi)\tareaAverage(U)\r\n1\t4\t(5 6 7)\r\n", "areaAverage(U)_x"),
        ("# Time solver initial\n1 GAMG 5\n2 GAM", "initial"),
    ],
)
def test_columns_are_found_by_name_in_every_layout(tmp_path, text, column):
    assert table(tmp_path, {"0/a.dat": text}).column(column).tolist() == [5]


def rows(times, value):
    return "# Time v\n" + "".join(f"{time} {value}\n" for time in times)


def test_where_restarts_overlap_the_newest_is_right(tmp_path):
    files = {
        "0/a.dat": rows([1, 2, 3], 1),
        "2/a.dat": rows([3], 2),
        "2/a_2.dat": rows([3, 4], 3),
        "4/a.dat": rows([5], 4),
    }
    assert table(tmp_path, files).column("v").tolist() == [1, 1, 3, 3, 4]


def test_a_rerun_from_the_start_replaces_later_restarts(tmp_path):
    files = {
        "0/a.dat": rows([1, 2], 1),
        "2/a.dat": rows([3, 4], 2),
        "0/a_0.dat": rows([1, 2, 3, 4], 3),
    }
    assert table(tmp_path, files).column("v").tolist() == [3] * 4
