"""Runs are stale exactly when the solver would read something else."""

import random
import shutil

import pytest
from support.openfoam import (
    NU,
    OUTPUTS,
    SHAPE,
    SPEED,
    channel,
    drag_by_hand,
    edit,
    foamcgm,
    last_drag,
    openfoam,
    put,
)

from foamcgm import FoamcgmError, Study
from foamcgm.foam import installation
from foamcgm.study.results.status import staleness

BY_HAND = "blockMesh && cp -r 0.orig 0 && simpleFoam"
FORCE = """push { type vectorSemiImplicitSource; selectionMode all; volumeMode specific;
    injectionRateSuSp { U ((0 0 0) -%g); } }"""


def is_stale(case):
    return bool(staleness(Study(case).status()))


def append(path, text):
    path.write_text(path.read_text() + text)


def wired(tmp_path, monkeypatch):
    """A channel that draws on a file next door, one of the user's etc, a variable and a table."""
    case = channel(tmp_path / "case", OUTPUTS)
    monkeypatch.setenv("FOAMCGM_CACHE", str(installation.cache_folder()))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("DENSITY", "1")
    (tmp_path / ".OpenFOAM").mkdir()
    (tmp_path / ".OpenFOAM/fluid").write_text("thin 0.1; thick 0.2;\n")
    (tmp_path / "inflow").write_text("speed 1;\n")
    (tmp_path / "outlet.table").write_text("((0 0) (1000 0))\n")
    edit(case / "0.orig/U", "speed 1;", '#include "../../inflow"\n')
    table = (
        '{ type uniformFixedValue; uniformValue { type table; file "<case>/../outlet.table"; } }'
    )
    edit(case / "0.orig/p", "{ type fixedValue; value uniform 0; }", table)
    edit(case / "system/controlDict", "rhoInf 1;", "rhoInf $DENSITY;")
    choice = '#includeEtc "fluid"\noil no;\n#if $oil\nnu $thick;\n#else\nnu $thin;\n#endif\n'
    edit(case / "constant/transportProperties", "nu 0.1;", choice + '#sinclude "../../overrides"\n')
    return case


def random_edit(rng, case, monkeypatch):
    """Returns its name. Some change what the solver reads, and some do not."""
    top, value = case.parent, round(rng.uniform(1.1, 1.9), 3)
    any_file = case / rng.choice(
        ["system/fvSchemes", "system/fvSolution", "system/controlDict", "0.orig/U", "0.orig/p"]
    )
    text = any_file.read_text()
    edits = {
        "comment": lambda: append(any_file, f"/* {value} */ // ;\n"),
        "spacing": lambda: any_file.write_text(text.replace("; ", ";\n\t")),
        "line ends": lambda: any_file.write_bytes(text.replace("\n", "\r\n").encode()),
        "number form": lambda: edit(case / "system/fvSolution", "U 0.9", "U 0.90"),
        "backup": lambda: shutil.copy(any_file, f"{any_file}.bak"),
        "unread dictionary": lambda: put(case, "system/sampleDict", f"points {value};"),
        "unread branch": lambda: append(top / "inflow", f"#if no\nspeed {value};\n#endif\n"),
        "notes": lambda: (case / "README").write_text(str(value)),
        "write format": lambda: append(case / "system/controlDict", "writeCompression on;\n"),
        "other variable": lambda: monkeypatch.setenv("UNUSED", str(value)),
        "file next door": lambda: append(top / "inflow", f"speed {value};\n"),
        "user's etc": lambda: append(top / ".OpenFOAM/fluid", f"thin {value}; thick {value};\n"),
        "optional include": lambda: (top / "overrides").write_text(f"nu {value / 7};\n"),
        "variable": lambda: monkeypatch.setenv("DENSITY", str(value)),
        "table": lambda: (top / "outlet.table").write_text(f"((0 {value}) (1000 {value}))\n"),
        "new fvOptions": lambda: put(
            case, rng.choice(["system", "constant"]) + "/fvOptions", FORCE % value
        ),
        "scheme": lambda: append(
            case / "system/fvSchemes", "divSchemes { div(phi,U) Gauss linear; }\n"
        ),
        "mesh": lambda: append(case / "system/blockMeshDict", f"scale {value};\n"),
    }
    name = rng.choice(sorted(edits))
    edits[name]()
    return name


def solution_by_hand(case):
    drag = drag_by_hand(
        case, BY_HAND + " && foamDictionary -entry internalField $(echo [1-9]*)/p > p"
    )
    return drag, (case.with_name("byHand") / "p").read_text()


@pytest.mark.parametrize("seed", range(2))
def test_random_edits_make_runs_stale_exactly_when_the_solution_changes(tmp_path, seed):
    rng, origin = random.Random(seed), tmp_path / "origin"
    with pytest.MonkeyPatch.context() as environment:
        case = wired(tmp_path / "work", environment)
        (run,) = Study(case).run("reference").runs
        original, verdicts = solution_by_hand(case), []
        assert run.outputs["drag"] == pytest.approx(original[0], rel=1e-9)
        shutil.copytree(case.parent, origin)
        for _ in range(12):
            with pytest.MonkeyPatch.context() as edited:
                names = [random_edit(rng, case, edited) for _ in range(rng.randint(1, 2))]
                verdicts.append(is_stale(case))
                assert verdicts[-1] == (solution_by_hand(case) != original), names
            shutil.rmtree(case.parent)
            shutil.copytree(origin, case.parent)
        assert set(verdicts) == {False, True}


def test_a_change_is_named_where_it_was_made(tmp_path, monkeypatch):
    case = wired(tmp_path, monkeypatch)
    Study(case).run("reference")
    (tmp_path / "inflow").write_text("speed 2;\n")
    monkeypatch.setenv("DENSITY", "2")
    put(case, "constant/dynamicMeshDict", "dynamicFvMesh staticFvMesh;")
    changes = Study(case).status().sets[0].run_changes
    assert changes == ["$DENSITY", "../inflow", "constant/dynamicMeshDict"]


def test_an_edit_during_a_campaign_reaches_no_run(tmp_path):
    spoil = f"sed -i 's/speed 1/speed 2/' {tmp_path}/0.orig/U"
    steps = f'steps {{ solve ("simpleFoam" "case $PWD in */0000) {spoil};; esac"); }}'
    study = Study(channel(tmp_path, NU + OUTPUTS + steps))
    study.sample(values={"nu": [0.1, 0.1, 0.1]})
    assert len({run.outputs["drag"] for run in study.run().runs}) == 1
    assert study.status().sets[0].stale == 3
    edit(tmp_path / "0.orig/U", "speed 2", "speed 1")
    assert study.status().sets[0].done == 3


def test_new_zones_reach_new_runs(tmp_path):
    def zone(box):
        source = f"source boxToCell; box {box};"
        put(
            tmp_path,
            "system/topoSetDict",
            f"actions ({{ name z; type cellZoneSet; action new; {source} }});",
        )
        openfoam(tmp_path, "topoSet")

    study = Study(channel(tmp_path, OUTPUTS))
    put(tmp_path, "system/fvOptions", FORCE.replace("all;", "cellZone; cellZone z;") % 5)
    openfoam(tmp_path, "blockMesh")
    zone("(0 0 0) (1 0.5 1)")
    first = study.run("reference").runs[0].outputs["drag"]
    zone("(0 0.5 0) (4 1 1)")
    assert study.status().sets[0].run_changes == ["constant/polyMesh/cellZones"]
    second = study.run("reference", redo_stale=True).runs[0].outputs["drag"]
    openfoam(tmp_path, "cp -r 0.orig 0 && simpleFoam")
    assert second == pytest.approx(last_drag(tmp_path)) != first


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("system/foamcgmDict", "(0.5 1.5)", "(0.4 2)"),
        ("system/foamcgmDict", "(0 0.4 0)", "(0 0.2 0)"),
        ("system/foamcgmDict", OUTPUTS, OUTPUTS + NU),
        ("0.orig/U", "speed 1;", "speed 1.2;"),
        ("system/controlDict", "400", "900"),
    ],
)
def test_what_no_run_depends_on_costs_no_run(solved, file, old, new):
    edit(solved.case / file, old, new)
    assert not is_stale(solved.case) and solved.run("train").worked_on == 0
    assert solved.predict("test", outputs_only=True).ok
    assert len(solved.optimize(maximize="drag", n=1).history) == 1


def test_old_runs_count_at_the_cases_value_of_a_new_parameter(solved):
    edit(solved.case / "system/foamcgmDict", OUTPUTS, OUTPUTS + NU)
    assert set(solved.designs("train").designs.parameters["nu"]) == {0.1}
    with pytest.raises(FoamcgmError, match="knows only nu = 0.1"):
        solved.predict(values={"nu": 0.15})
    solved.sample(12, name="more", seed=2)
    assert solved.run("more", jobs=2).ok and solved.fit(["train", "more"]).runs == 36
    predicted = solved.predict(values={"nu": 0.15}, outputs_only=True).designs[0].outputs["drag"]
    edit(solved.case / "constant/transportProperties", "0.1", "0.15")
    assert predicted == pytest.approx(drag_by_hand(solved.case, BY_HAND), rel=0.02)
    assert {tally.name for tally in solved.status().sets if tally.stale} == {"train", "test"}


def test_an_output_that_is_dropped_needs_no_run_folder(tmp_path):
    lift = "outputs { lift { function forces; column total_y; } }"
    study = Study(channel(tmp_path, SHAPE + SPEED + OUTPUTS + lift))
    study.sample(3)
    study.run()
    study.clean()
    edit(tmp_path / "system/foamcgmDict", lift, "")
    assert study.run().worked_on == 0 and study.fit().runs == 3
    assert study.model().outputs == ["drag"]


def test_a_misspelt_key_is_an_error_and_no_change(solved):
    edit(solved.case / "system/foamcgmDict", "column", "scael 2; column")
    assert "unknown key 'scael'" in foamcgm(solved.case, "status", status=1)


def test_a_file_that_is_read_only_later_counts(tmp_path):
    swap = 'fileToUpdate "<system>/fvSchemes"; timeVsFile ((20 "<system>/later"));'
    update = f"swap {{ type timeActivatedFileUpdate; libs (utilityFunctionObjects); {swap} }}"
    case = channel(tmp_path, OUTPUTS)
    shutil.copy(case / "system/fvSchemes", case / "system/later")
    edit(case / "system/controlDict", "functions {", "functions { " + update)
    assert Study(case).run("reference").ok
    edit(case / "system/later", "upwind", "linear")
    assert Study(case).status().sets[0].run_changes == ["system/later"]


def test_a_shorter_run_is_another_run(solved):
    edit(solved.case / "system/controlDict", "endTime 400", "endTime 30")
    assert solved.status().sets[0].stale == 6
