"""A run does what the case's own script does, however that is written."""

import re

import pytest
from support.openfoam import (
    NU,
    OUTPUTS,
    SHAPE,
    SPEED,
    channel,
    contents,
    drag_by_hand,
    edit,
    foamcgm,
    last_drag,
    openfoam,
    put,
    script,
)

from foamcgm import FoamcgmError, Study

MESH = "runApplication blockMesh\nrestore0Dir\n"
SOLVE = "\nrunApplication $(getApplication)\n"
FASTER = "U { boundaryField { inlet { value uniform (2 0 0); } } }"
STAGES = """foamDictionary system/controlDict -entry endTime -set 4 > /dev/null
foamDictionary system/controlDict -entry writeInterval -set 2 > /dev/null
runApplication -s first simpleFoam
{}
foamDictionary system/controlDict -entry endTime -set 400 > /dev/null"""

# Each of these changes the drag, by a route of its own.
SCRIPTS = {
    "changeDictionary": MESH + "runApplication changeDictionary" + SOLVE,
    "a function and a variable": MESH
    + 'key=speed\nsetting() { foamDictionary 0/U -entry internalField -set "uniform ($1 0 0)"; }\n'
    + 'sed -i "s/^$key 1/$key 3/" 0/U; setting 2'
    + SOLVE,
    "before meshing": "restore0Dir; sed -i 's/speed 1/speed 2/' 0/U; runApplication blockMesh\n"
    "runApplication renumberMesh -overwrite" + SOLVE,
    "the shell's own echo": MESH + "echo 'nu 0.3;' >> constant/transportProperties" + SOLVE,
    "a pipeline": MESH + "cat 0.orig/U | sed 's/speed 1/speed 2/' > 0/U" + SOLVE,
    "a redirection": MESH + "sed 's/speed 1/speed 2/' < 0.orig/U > 0/U" + SOLVE,
    "another file": MESH + "cp thick constant/transportProperties" + SOLVE,
    "a file next door": MESH + 'd=..; cp "$d"/thick constant/transportProperties' + SOLVE,
    "python": MESH
    + """python -c "open('constant/transportProperties', 'a').write('nu 0.3;')" """
    + SOLVE,
    "PATH set anew": 'PATH="$WM_PROJECT_DIR/bin:$PATH"\n'
    + MESH
    + "runApplication changeDictionary"
    + SOLVE,
    "a launcher": MESH
    + "nice -n 1 env A=b changeDictionary | tee log.pre\ntimeout 99 simpleFoam >out",
    "two stages": MESH + STAGES.format("cp thick constant/transportProperties") + SOLVE,
    "two stages and python": MESH
    + STAGES.format("""python -c "open('constant/transportProperties', 'a').write('nu 0.3;')" """)
    + SOLVE,
    "an exported variable": MESH
    + "sed -i 's/speed 1/speed ${FAST:-1}/' 0/U; export FAST=2"
    + SOLVE,
    "in the background": MESH + "changeDictionary\nnohup simpleFoam > log.simpleFoam &",
    "in parallel": "runApplication blockMesh\nd='-decomposeParDict system/decomposeParDict'\n"
    "runApplication $d decomposePar\nrestore0Dir -processor\n"
    "sed -i 's/speed 1/speed 2/' processor*/0/U\nrunParallel $d simpleFoam",
}


def with_script(tmp_path, body, settings=OUTPUTS):
    case = channel(tmp_path / "case", settings)
    put(case, "system/changeDictionaryDict", FASTER)
    put(case, "system/decomposeParDict", "numberOfSubdomains 2; method scotch;")
    for folder in (case, tmp_path):
        put(folder, "thick", "transportModel Newtonian; nu 0.3;")
    script(case, body)
    return case


def drag_of(case, name="reference"):
    (run,) = Study(case).run(name).runs
    assert run.state == "done", run.reason
    return run.outputs["drag"]


@pytest.fixture(scope="module")
def plain_drag(tmp_path_factory):
    case = channel(tmp_path_factory.mktemp("plain") / "case")
    return drag_by_hand(case, "blockMesh && cp -r 0.orig 0 && simpleFoam")


@pytest.mark.parametrize("how", SCRIPTS)
def test_a_run_gives_the_drag_of_the_cases_own_script(tmp_path, how, plain_drag):
    case = with_script(tmp_path, SCRIPTS[how])
    before, own = contents(case), drag_by_hand(case)
    assert abs(own / plain_drag - 1) > 0.5
    assert drag_of(case) == pytest.approx(own, rel=1e-4)
    assert contents(case) == before


def test_a_case_that_has_been_run_is_not_meshed_by_a_slow_mesher_again(tmp_path):
    body = MESH.replace("restore0Dir", "runApplication snappyHexMesh -overwrite\nrestore0Dir")
    case = with_script(tmp_path, body + "runApplication changeDictionary" + SOLVE)
    openfoam(case, "blockMesh && transformPoints -scale '(2 1 1)'")  # it has no snappyHexMeshDict
    own = drag_by_hand(case, "cp -r 0.orig 0 && changeDictionary && simpleFoam")
    assert drag_of(case) == pytest.approx(own, rel=1e-6)


def test_a_mesh_that_is_only_a_stage_of_the_script_is_finished(tmp_path):
    case = with_script(tmp_path, MESH + "runApplication transformPoints -scale 2" + SOLVE)
    own = drag_by_hand(case)
    openfoam(case, "blockMesh")
    assert drag_of(case) == pytest.approx(own, rel=1e-6)


@pytest.mark.parametrize("has_run", [False, True])
def test_a_script_that_works_on_the_cases_mesh_does_so_once(tmp_path, has_run):
    body = "runApplication transformPoints -scale '(2 1 1)'\nrestore0Dir" + SOLVE
    case = with_script(tmp_path, body)
    openfoam(case, "blockMesh")
    own = drag_by_hand(case)
    if has_run:
        openfoam(case, "./Allrun")
    assert drag_of(case) == pytest.approx(own, rel=1e-6)


def test_runs_follow_the_script_and_its_variables_but_not_its_comments(tmp_path, monkeypatch):
    case = with_script(tmp_path, MESH + 'sed -i "s/speed 1/speed ${SPEED:-1}/" 0/U' + SOLVE)
    slow = drag_of(case)
    edit(case / "Allrun", "restore0Dir", "# the fields\nrestore0Dir")
    assert "Stale" not in foamcgm(case, "status")
    edit(case / "Allrun", "restore0Dir", "echo Restoring\nrestore0Dir")
    assert Study(case).run("reference").worked_on == 0
    monkeypatch.setenv("SPEED", "2")
    assert "$SPEED changed" in foamcgm(case, "status")
    (run,) = Study(case).run("reference", redo_stale=True).runs
    assert run.outputs["drag"] == pytest.approx(drag_by_hand(case)) and run.outputs["drag"] > slow


def test_steps_that_leave_out_a_part_of_the_script_fail_the_proof(tmp_path):
    steps = 'steps { solve ("simpleFoam"); }'
    case = with_script(tmp_path, SCRIPTS["changeDictionary"], OUTPUTS + steps)
    said = foamcgm(case, "check", status=1)
    assert re.search("differs.* in U.*changeDictionary", said) and "Nothing would" not in said
    assert "differs" in foamcgm(case, "run", "reference", status=1)
    edit(case / "system/foamcgmDict", "steps {", "steps { script none;")
    assert drag_of(case) < 0.6 * drag_by_hand(case)


def test_a_parameter_reaches_the_solver_through_the_scripts_steps(tmp_path):
    case = with_script(tmp_path, SCRIPTS["before meshing"], NU + OUTPUTS)
    Study(case).sample(values={"nu": 0.17})
    ours = drag_of(case, "train")
    edit(case / "constant/transportProperties", "0.1", "0.17")
    assert ours == pytest.approx(drag_by_hand(case), rel=1e-6)


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("foamDictionary constant/transportProperties -entry nu -set 0.3", "has no effect"),
        (
            "nu=$(foamDictionary -entry nu -value constant/transportProperties)\n"
            'sed -i "s/speed 1/speed ${nu}e1/" 0/U',
            "passes the number on",
        ),
        (
            "grep -q 'nu 0.05' constant/transportProperties && changeDictionary",
            "decides by it",
        ),
    ],
)
def test_a_parameter_that_the_script_overwrites_or_passes_on_is_refused(tmp_path, body, reason):
    study = Study(with_script(tmp_path, MESH + body + SOLVE, NU + OUTPUTS))
    study.sample(2)
    with pytest.raises(FoamcgmError, match=f"parameter nu.*{reason}"):
        study.run()


def test_what_follows_the_solver_runs_only_if_it_makes_results(tmp_path):
    after = "runApplication postProcess -latestTime -func 'patchAverage(name=inlet,p)'\n"
    after += f"runApplication foamToVTK\ncp log.simpleFoam {tmp_path}/archive\n"
    case = with_script(tmp_path, MESH + SOLVE + after, None)
    found = Study(case).init()
    assert re.fullmatch("simpleFoam, postProcess .*", found.chosen["solve steps"])
    assert "areaAverage_p" in found.chosen["outputs"] and not (tmp_path / "archive").exists()
    assert Study(case).run("reference").ok


def test_a_script_that_leaves_the_copy_for_the_case_itself_is_stopped(tmp_path):
    case = with_script(tmp_path, f"cd {tmp_path}/case\nrm -r 0.orig\n" + MESH + SOLVE)
    with pytest.raises(FoamcgmError, match="by its full path"):
        Study(case).check()
    assert (case / "0.orig/U").is_file()


def test_a_solver_that_aborts_after_its_end_has_run(tmp_path):
    steps = "steps { solve (\"simpleFoam; echo 'Segmentation fault'; exit 139\"); }"
    assert Study(channel(tmp_path, OUTPUTS + steps)).run("reference").ok


def test_the_solvers_log_is_found_behind_any_launcher(tmp_path):
    settings = 'run { ranks 2; } cluster { launcher "env A=b mpirun -genv B c -np RANKS"; }'
    case = channel(tmp_path, OUTPUTS + settings)
    edit(case / "system/controlDict", "400", "3")
    assert Study(case).run("reference").runs[0].state == "unconverged"


@pytest.mark.parametrize("handler", ["", " -fileHandler collated"])
def test_a_mesh_that_only_the_processors_have_is_the_cases_mesh(tmp_path, handler):
    case = with_script(tmp_path, "", SPEED + OUTPUTS)
    (case / "Allrun").unlink()
    refine = f"mpirun -np 2 refineMesh -parallel -overwrite{handler}"
    openfoam(case, f"blockMesh && decomposePar{handler} && {refine}")
    before = contents(case)
    assert Study(case).check().cells == 4 * 192
    own = "rm -r processor* && refineMesh -overwrite && rm -r 0; cp -r 0.orig 0 && simpleFoam"
    assert drag_of(case) == pytest.approx(drag_by_hand(case, own), rel=1e-4)
    assert contents(case) == before and "Stale" not in foamcgm(case, "status")


def test_decomposing_the_case_changes_nothing(tmp_path):
    case = with_script(tmp_path, MESH + SOLVE)
    drag_of(case)
    openfoam(case, "./Allrun && decomposePar")
    assert "Stale" not in foamcgm(case, "status")
    assert Study(case).run("reference").worked_on == 0


def test_a_script_of_another_name_is_found_or_asked_for(tmp_path):
    case = with_script(tmp_path, SCRIPTS["changeDictionary"], None)
    own = drag_by_hand(case)
    (case / "Allrun").rename(case / "go.sh")
    script(case, MESH + SOLVE, "quick.sh")
    assert "go.sh, quick.sh all call the solver" in foamcgm(case, "init", status=1)
    Study(case).init(script="go.sh")
    assert Study(case).run("reference").runs[0].outputs["forces_force_x"] == pytest.approx(own)
    (case / "quick.sh").unlink()
    put(case, "system/foamcgmDict", OUTPUTS)
    assert drag_of(case) == pytest.approx(own)


def test_an_edit_of_0_beside_0_orig_is_not_passed_over(tmp_path):
    case = channel(tmp_path, OUTPUTS)
    openfoam(case, "blockMesh && cp -r 0.orig 0 && foamDictionary 0/U -entry note -add 1")
    assert Study(case).check().ok
    openfoam(case, "foamDictionary 0/U -entry boundaryField/inlet/value -set 'uniform (2 0 0)'")
    assert "0/U inlet/value" in foamcgm(case, "run", "reference", status=1)


def test_a_case_that_is_nothing_but_its_processors(tmp_path):
    case = with_script(tmp_path, MESH + SOLVE)
    own = drag_by_hand(case)
    openfoam(case, "blockMesh && mv 0.orig 0 && decomposePar && rm -r Allrun 0 constant/polyMesh")
    assert drag_of(case) == pytest.approx(own, rel=1e-5)
    openfoam(case, "sed -i 's/uniform (1 0 0)/uniform (2 0 0)/' processor*/0/U")
    assert "Stale" in foamcgm(case, "status")


SECOND = "cp thick constant/transportProperties; runApplication -s 2 $solver"


@pytest.mark.parametrize(
    ("rest", "reason"),
    [
        (f"grep -q converged log.simpleFoam || exit 1\n{SECOND}", "decides by grep"),
        (f"if [ -d 50 ]\nthen {SECOND}\nfi", "decides by a test for a file"),
        ("for i in 1 2; do grep -q converged log.* && break; $solver > log.$i; done", "by grep"),
        (f"cp $(foamListTimes -latestTime)/U 0\n{SECOND}", "decides by|depends on where"),
    ],
)
def test_a_script_that_decides_by_the_solvers_results_is_refused(tmp_path, rest, reason):
    body = f"{MESH}solver=$(getApplication)\nrunApplication $solver\n{rest}"
    with pytest.raises(FoamcgmError, match=reason):
        Study(with_script(tmp_path, body)).run("reference")


def test_a_script_may_look_at_the_results_once_it_has_solved(tmp_path):
    either = "if [ -f many ]\nthen runParallel simpleFoam\nelse runApplication simpleFoam\nfi\n"
    case = with_script(tmp_path, MESH + either + "grep -q converged log.simpleFoam || exit 1")
    assert drag_of(case) == pytest.approx(drag_by_hand(case))


def test_an_edit_before_post_processing_is_a_step(tmp_path):
    again = "sed -i 's/rhoInf 1;/rhoInf 1000;/' system/controlDict\nrm -r postProcessing\n"
    case = with_script(tmp_path, MESH + SOLVE + again + "simpleFoam -postProcess -latestTime")
    assert drag_of(case) == pytest.approx(drag_by_hand(case))


def test_a_number_taken_from_the_mesh_does_not_stand_for_every_shape(tmp_path):
    volume = "checkMesh > log.check\nv=$(sed -n 's/.*Total volume = \\([0-9.]*\\)\\..*/\\1/p' log.check)\n"
    case = with_script(tmp_path, MESH + volume + 'sed -i "s/speed 1/speed $v/" 0/U' + SOLVE)
    assert drag_of(case) == pytest.approx(drag_by_hand(case))
    put(case, "system/foamcgmDict", SHAPE + OUTPUTS)
    assert "what checkMesh says of the mesh" in foamcgm(case, "check", status=1)


def test_a_script_that_only_solves_gets_its_mesh_from_the_dictionaries(tmp_path):
    case = with_script(tmp_path, "restore0Dir\nrunApplication changeDictionary" + SOLVE)
    own = drag_by_hand(case, "blockMesh && ./Allrun")
    assert drag_of(case) == pytest.approx(own) and Study(case).check().ok


def test_a_stage_in_another_folder_is_refused_unless_it_comes_last(tmp_path):
    elsewhere = "cloneCase . other\n(cd other; simpleFoam > log)\n"
    case = with_script(tmp_path, MESH + SOLVE + elsewhere)
    assert drag_of(case) == pytest.approx(drag_by_hand(case))
    script(case, MESH + SOLVE + elsewhere + "simpleFoam > log.again")
    assert "runs simpleFoam in other" in foamcgm(case, "check", status=1)


def test_a_run_stops_where_the_case_says(tmp_path):
    case = with_script(tmp_path, MESH + SOLVE, OUTPUTS + "run { residual 1; }")
    edit(case / "system/controlDict", "stopAt endTime;", "stopAt nextWrite;")
    edit(case / "system/controlDict", "writeInterval 400", "writeInterval 7")
    assert drag_of(case) == pytest.approx(drag_by_hand(case), rel=1e-9)
    edit(case / "system/controlDict", "nextWrite", "writeNow")
    assert "stops after one step" in foamcgm(case, "check", status=1)


def test_a_meshed_case_whose_script_makes_zones(tmp_path):
    case = with_script(tmp_path, MESH + "runApplication topoSet" + SOLVE)
    zone = "name z; type cellZoneSet; action new; source boxToCell; box (0 0 0) (1 1 1);"
    put(case, "system/topoSetDict", f"actions ({{ {zone} }});")
    openfoam(case, "./Allrun")
    assert drag_of(case) == pytest.approx(last_drag(case))


def test_a_script_that_the_meshing_links_in_is_not_changed(tmp_path):
    script(tmp_path, "true", "tool")
    before = (tmp_path / "tool").read_bytes()
    link = f"ln -s {tmp_path}/tool .\n"
    case = with_script(tmp_path, MESH + link + "runApplication renumberMesh -overwrite")
    drag_of(case)
    assert (tmp_path / "tool").read_bytes() == before
