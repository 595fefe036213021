import csv
import datetime
import random

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.openfoam import SHAPE, SPEED, channel

from foamcgm import FoamcgmError, Study
from foamcgm.study.store.spreadsheet import read_table, write_table

RANGES = {"nu": (0.001, 0.3), "speed": (0.5, 2.5), "rho": (900, 2000)}


def read(path, origin="none"):
    table = read_table(path, [*RANGES, "z_0"], RANGES, ["drag"], origin)
    return {name: column.tolist() for name, column in table.columns.items()}, " ".join(table.notes)


@pytest.fixture(scope="module")
def text(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "t.csv"

    def read_text(text, origin="none"):
        path.write_bytes(text.encode())
        return read(path, origin)

    return read_text


@pytest.mark.parametrize(
    "table",
    [
        "nu,speed\n0.25,1.5\n1e-3,2\n",
        "\ufeffnu;speed\r\n0,25;1,5\r\n;\r\n1,00E-03;2\r\n\r\n",
        "sep=;\nnu;speed\n0.25;1.5\n0.001;2",
        'Runs of speed and nu, May\n\n"NU", "Speed" ,\n"0,25","1,5",\n"0,001",2,\n',
        "id\tspeed\tnu\r0\t1.5\t0.25\r1\t2\t.001\r",
        "# nu  speed\n 0.25   1.5\n# skipped\n# 0.1 1\n 1.0D-03  2\n",
        "id,nu,speed,Remarks\n0,0.25,1.5,first try\n1,0.001,2,\nTotal,0.251,3.5,\n",
        "nu,speed\n0.25,1.5\n#0.1,1\n0.001,2\nTotal,3.5\n",
        "name,nu,speed\nTotal,0.251,3.5\nAverage,0.25,1.5\n#1,0.001,2\n",
        "name,nu,speed\nA,0.25,1.5\n# B,0.1,1\nC,0.001,2\nSumme,0.251,3.5\nMittel,0.126,1.75\n",
        "Run,nu,speed\n1,0.25,1.5\n#2,0.1,1\n3,0.001,2\n,0.251,3.5\nMade in May\n",
        "#,nu,speed,drag,date\n2,0.25,1.5,nan,01.05.2024\n1,0.001,2,7,2024-05-02\n",
        'nu (m2/s),"speed\n[m/s]"\n0.25,1.5\n0.001,2\n',
        "nu [m2 / s] speed (m/s)\n0.25 1.5\n0.001 2\n",
        "nu / m2 s-1;speed in m/s\n0,25;1,500\n0,001;2\n",
        "No.,nu,speed\n-,m²/s,m/s\n101,0.25,1.5\n102,0.001,2\n",
        "| nu | speed |\n|---|--:|\n| 0.25 | 1.5 |\n| 0.001 | 2 |\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(text, table):
    assert text(table)[0] == {"nu": [0.25, 0.001], "speed": [1.5, 2]}


@pytest.mark.parametrize(
    ("table", "name", "values", "note"),
    [
        ("nu;rho\n0,01;1 500\n0,01;1'200\n", "rho", [1500, 1200], ""),
        ("rho;nu\n1.500;0,01\n1.200,5;0,01\n", "rho", [1500, 1200.5], ""),
        ("speed\n1.125\n", "speed", [1.125], ""),
        ("speed;rho\n1,125;900\n", "speed", [1.125], ""),
        ("case,rho\nLow,900\nAverage,1000\nHigh,1100\n", "rho", [900, 1000, 1100], ""),
        ("case,rho\nLow,900\nHigh,1900\nAverage,1000\n", "rho", [900, 1900, 1000], ""),
        ("case,nu\nlow,0.1\nmid,0.2\nhigh,0.3\n", "nu", [0.1, 0.2, 0.3], ""),
        ("case,rho\nrun 1,900\nrun 2,1100\nrun 3,1000\n", "rho", [900, 1100, 1000], ""),
        ("rho\n900\n1100\n1000\n", "rho", [900, 1100, 1000], ""),
        ("speed\n1\n2\n3\n", "speed", [1, 2, 3], "line 4, column speed: 3 is outside the range"),
        ("nu\n15\n-1\n", "nu", [15, -1], "15 is outside the range 0.001 to 0.3, as are 1 more"),
        ("nu [m2/s]\n15\n", "nu", [15], "15 is outside"),
        ("speed [km/h]\n2\n", "speed", [2], "'km/h' is not converted"),
        ("speed\n-\n2\n", "speed", [2], "line 2 is taken for units"),
        ("Run,rho\n1,900\n", "rho", [900], "column Run is taken for run numbers"),
        ("c,rho\nA,1000\nB,1200\nTotals,2200\n", "rho", [1000, 1200], "line 4 sums up other rows"),
        ("rho\n900\n#1000\n", "rho", [900], "line 3 starts with #"),
        ("950\nrho\n900\n", "rho", [900], "line 1 is above the header"),
    ],
)
def test_what_is_left_out_or_unusual_gets_a_note(text, table, name, values, note):
    columns, notes = text(table)
    assert columns[name] == values and note in notes and bool(note) == bool(notes)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("nu,speed\n0,25,1,5\n", "line 2: more values than columns"),
        ("nu,sped\n1,2\n", "line 1: no parameter 'sped'. Did you mean 'speed'"),
        ("sped,nu\n1,0.1\n2,0.1\n", "no parameter 'sped'"),
        ("density,nu\n900,0.1\n901,0.1\n", "no parameter 'density'"),
        ("nu,density\n0.1,1500 kg/m3\n", "no parameter 'density'"),
        ("nu,z_7\n0.1,1\n", "--from"),
        ("nu,\n0.1,900\n", "line 2, column 2: a value under no name"),
        ("nu,speed\n1,\n", "line 2, column speed: no value"),
        ('nu,speed\n0.5,"1,500"\n', "decimals or thousands"),
        ("nu;rho\n0,01;1.500\n", "line 2, column rho: the point in '1.500'"),
        ("nu;rho\n1e-2;1,500\n", "line 2, column rho: the comma in '1,500'"),
        ("rho\n1.500\n", "decimals or thousands"),
        ("nu,speed\n1,2 m/s\n", "'2 m/s' is not a number"),
        ("nu,speed\n1 m2/s,2 m/s\n1,2\n", "line 2, column nu"),
        ("nu,speed\nn/a,n/a\n1,2\n", "line 2, column speed"),
        ("nu,speed\n0.1,1\n#DIV/0!,2\n", "line 3, column nu: '#DIV/0!'"),
        ("speed [km/h]\n7.2\n", "line 2, column speed: 7.2 is outside .* 'km/h' is not converted"),
        ("nu,speed\n[1e-6 m2/s],m/s\n15,1\n", "line 3, column nu"),
        ("c,rho\nLow,900\nHigh,1100\nAverage,1000\n", "line 4 is the mean .* to the top"),
        ("c,rho\nA,900\nB,1100\nMax,1100\nMin,900\n", "line 4 is a statistic"),
        ("c,rho\nA,900\nB,1000\nSumme,1900\nMittel,950\n", "line 4 is the sum"),
        ("c,rho\nA,900\nB,1100\nTotal,1500\n", "line 4 is called 'Total'"),
        ("c,nu,rho\nA,0.1,1000\nB,0.1,1200\nSumme,0.1,2200\n", "line 4 is in part the sum"),
        ("rho\n1000\n1200\n2200\n", "line 4 is the sum"),
        ("c,rho\nA,900\n#B,1000\n", "line 3: '#B' may be a design or a comment"),
        ('nu,remark\n0.1,"thin\n0.2,thick\n', "line 2: a quote is not closed"),
        ("nu,nu [m2/s]\n1,2\n", "two columns"),
        ("1,2\n3,4\n", "no header"),
        ("nu,speed\n", "no rows"),
    ],
)
def test_a_doubtful_table_is_refused_with_its_place(text, table, message):
    with pytest.raises(FoamcgmError, match=message):
        text(table)


@given(st.integers(0, 2**32))
def test_any_notation_gives_the_right_values_or_names_a_cell(text, seed):
    rng = random.Random(seed)
    for _ in range(20):
        mark, gap = rng.choice([".,", ",.", ", ", ".'", (".", ""), (",", "")])
        digits = {name: rng.choice([0, 1, 3, 4]) for name in rng.sample(["speed", "rho"], 2)}
        rows = [{k: round(rng.uniform(*RANGES[k]), n) for k, n in digits.items()} for _ in "ab"]
        marks = str.maketrans({".": mark, ",": gap})
        cells = [[f"{row[k]:,.{n}f}".translate(marks) for k, n in digits.items()] for row in rows]
        try:
            columns, _ = text("\n".join(map(rng.choice(";\t|").join, [list(digits), *cells])))
        except FoamcgmError as error:
            assert "column" in str(error) and "decimals or thousands" in str(error)
        else:
            assert columns == {name: [row[name] for row in rows] for name in digits}


@given(st.integers(0, 2**32), st.sampled_from(["Totals", "Σ", "合計", "all 12", ""]))
def test_a_total_is_known_by_its_numbers_and_a_design_by_none_of_its_names(text, seed, label):
    rng = np.random.default_rng(seed)
    names = rng.permutation(["Average", "Mean", "#1", "max", "base"])
    values = rng.uniform((0.1, 1000), (0.3, 2000), (5, 2))
    rows = zip([*names, label], [*values, values.sum(axis=0)], strict=True)
    columns, notes = text("c,nu,rho\n" + "".join(f"{c},{a:.5f},{b:.2f}\n" for c, (a, b) in rows))
    np.testing.assert_allclose(np.transpose(list(columns.values())), values, rtol=1e-4)
    assert "line 7 sums up" in notes


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_a_workbook_is_read_from_the_sheet_with_the_designs(tmp_path):
    rows = [
        [],
        [None, "Plan"],
        [None, "Run", "nu [m2/s]", "rho", "on"],
        [None, None, None, "kg/m3"],
        [None, 1, 1 / 30, 1.125, datetime.date(2024, 5, 1)],
        [None, 2, "0,25", 1200],
    ]
    columns, notes = read(workbook(tmp_path / "t.xlsx", About=[["nu"], ["viscosity"]], Plan=rows))
    assert columns == {"nu": [pytest.approx(1 / 30, rel=1e-15), 0.25], "rho": [1.125, 1200]}
    assert "sheet 'Plan', row 5, column rho: 1.125 is outside" in notes


@pytest.mark.parametrize("cell", [datetime.date(2024, 5, 1), True, "#DIV/0!", "=1+1"])
def test_a_workbooks_cell_without_a_number_is_named(tmp_path, cell):
    with pytest.raises(FoamcgmError, match="sheet 'A', row 3, column speed"):
        read(workbook(tmp_path / "t.xlsx", A=[["nu", "speed"], [0.1, 1], [0.2, cell]]))


def test_a_workbook_is_refused_if_broken_or_with_two_tables(tmp_path):
    path = workbook(tmp_path / "t.xlsx", A=[["nu"], [0.1]], B=[["nu"], [0.2]])
    with pytest.raises(FoamcgmError, match="sheet 'A'.*sheet 'B'"):
        read(path)
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(FoamcgmError, match="cannot be read as a workbook"):
        read(path)


def test_names_stay_text_in_a_spreadsheet(tmp_path):
    write_table(tmp_path / "t.csv", ["0000"], {"=1+1": np.array([-2.5])})
    assert (tmp_path / "t.csv").read_text().split() == ["id,'=1+1", "0000,-2.5"]


def test_a_sets_own_table_gives_the_same_designs(tmp_path):
    study = Study(channel(tmp_path, SHAPE + SPEED))
    study.sample(5, name="first")
    study.sample(name="second", table=tmp_path / "foamcgmStudy/designs/first/designs.csv")
    first, second = (study.designs(name).designs for name in ("first", "second"))
    np.testing.assert_allclose(second.coefficients, first.coefficients, atol=1e-14)
    assert second.values(4) == first.values(4)


def assert_made_again(study, table, **options):
    made = study.sample(name="again", table=table, overwrite=True, **options)
    again = study.designs("again").designs
    with table.open() as stream:
        ids = [row["id"].split("/") for row in csv.DictReader(stream)][len(made.notes) :]
    assert again.count == len(ids)
    for number, (name, id_) in enumerate(ids):
        first = study.designs(name).designs.take([int(id_)])
        shape = first.coefficients[0] if first.basis else 0
        np.testing.assert_allclose(again.coefficients[number], shape, atol=1e-10)
        assert again.values(number) == first.values(0)


def test_the_tables_of_results_give_their_designs_again(solved):
    folder = solved.optimize(maximize="drag", n=1).folder
    assert_made_again(solved, folder / "best.csv")
    assert_made_again(solved, folder / "history.csv")
    with pytest.raises(FoamcgmError, match="line 2: the shape came from 'ffd', not from 'none'"):
        solved.sample(name="other", table=folder / "best.csv", origin="none")
    made = solved.sample(name="other", table=solved.case / "foamcgmStudy/designs/test/outputs.csv")
    assert made.count == 6 and "no shape variables" in made.notes[0]

    solved.train("pca", on="train", name="shapes")
    folder = solved.optimize(maximize="drag", n=1, origin="shapes", name="learnt").folder
    assert_made_again(solved, folder / "history.csv", origin="shapes")
    with pytest.raises(
        FoamcgmError, match="came from 'shapes', not from 'ffd'. Pass --from shapes"
    ):
        solved.sample(name="third", table=folder / "history.csv")


def test_codes_are_not_given_to_a_generator_that_was_trained_again(text):
    table = "id,nu,shape from,z_0\na/0,0.1,none,\nb/0,0.2,vae 12ab,1.5\n"
    columns, notes = text(table, "vae 12ab")
    assert columns == {"nu": [0.2], "z_0": [1.5]} and "line 2 is left out" in notes
    with pytest.raises(FoamcgmError, match="line 3: .* trained again"):
        text(table, "vae 34cd")
