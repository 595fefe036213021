import os
import pty
import resource
import subprocess
import sys

import numpy as np
import pytest
from support.openfoam import OUTPUTS, SHAPE, channel, command_line, contents, edit, foamcgm

from foamcgm import FoamcgmError, Study
from foamcgm.cli import main
from foamcgm.study.store.allowance import within_memory


@pytest.mark.parametrize("name", main.commands)
def test_every_command_has_an_example_a_method_and_the_common_options(name, capsys):
    main([name, "--help"], standalone_mode=False)
    text = capsys.readouterr().out
    assert f"foamcgm {name}" in text.partition("Example:")[2]
    assert all(option in text for option in ("--case", "-case", "--json"))
    assert callable(getattr(Study, {"import": "import_runs"}.get(name, name)))


@pytest.mark.parametrize("words", [["--help"], ["status"]])
def test_help_and_status_import_nothing_heavy(solved_original, words):
    command = [sys.executable, "-X", "importtime", *command_line(*words)[1:]]
    done = subprocess.run(
        command, cwd=solved_original.case, capture_output=True, text=True, check=True
    )
    imported = {line.split("|")[-1].strip().split(".")[0] for line in done.stderr.splitlines()}
    assert "click" in imported and not imported & {"torch", "scipy", "numpy", "foamlib"}


def test_the_main_job_from_another_folder(tmp_path):
    channel(tmp_path / "cas_été", None)
    for words in (
        ["init", "--patch", "floor"],
        ["check"],
        ["sample", "-n", "4"],
        ["run", "-j", "2"],
        ["fit"],
    ):
        assert foamcgm(tmp_path, *words, "-case", "cas_été", "--json")["ok"]
    assert "Open in ParaView" in foamcgm(tmp_path / "cas_été", "predict", "train")
    (row,) = foamcgm(tmp_path / "cas_été", "status", "--json")["sets"]
    assert (row["designs"], row["done"], row["predicted"]) == (4, 4, 4)


def test_a_terminal_gets_a_progress_bar(tmp_path):
    Study(channel(tmp_path)).sample(2)
    ours, theirs = pty.openpty()
    subprocess.run(
        command_line("run"),
        cwd=tmp_path,
        stderr=theirs,
        check=True,
        env=os.environ | {"TERM": "xterm"},
    )
    shown = os.read(ours, 1 << 16).decode(errors="replace")
    assert "Running train" in shown and "\x1b[" in shown


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("(floor)", "(flor)", ["foamcgmDict, line 10", "Did you mean 'floor'?"]),
        ("(floor)", "(front)", ["line 10", "of type empty"]),
        ("lattice", "latice", ["line 12", "unknown key 'latice'", "Did you mean 'lattice'?"]),
        ("(7 2 1);", "(7 2 1)", ["line 12", "';' missing"]),
        ("(7 2 1)", "(900 900 900)", ["line 12", "control points at most"]),
        ("(0 0.4 0)", "0,4", ["line 13", "decimal point"]),
        ("(0.9 -0.25 0)", "(9 9 9)", ["line 11", "holds no point"]),
        ("(volume)", "(volum)", ["line 14", "Did you mean 'volume'?"]),
        ("(volume)", "(linear)", ["line 14", "needs the key 'direction'"]),
        (
            "(volume);",
            "(); constraints { c { type linear; direction (1 0 0); change 1; } }",
            ["cannot be met"],
        ),
        ("(volume);", "(volume); pinned ((9 0 0));", ["line 14", "indices from 0"]),
        (
            "outputs",
            'parameters { a { file "../x"; entry a; range (0 1); } } outputs',
            ["inside the case"],
        ),
        (
            "outputs",
            'parameters { a { file "0/U"; entry sped; range (0 1); } } outputs',
            ["Did you mean 'speed'?"],
        ),
    ],
)
def test_bad_settings_name_the_place_and_the_way_out(tmp_path, old, new, expected):
    edit(channel(tmp_path) / "system/foamcgmDict", old, new)
    before = contents(tmp_path)
    message = foamcgm(tmp_path, "sample", status=1)
    assert all(part in message for part in expected), message
    assert contents(tmp_path) == before and not list(tmp_path.glob("foamcgmStudy/designs/*"))


@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_settings_as_people_type_them_give_the_same_designs(tmp_path, line_end):
    clean, typed = Study(channel(tmp_path / "clean")), Study(channel(tmp_path / "typed"))
    text = (
        (SHAPE + OUTPUTS)
        .replace("(7 2 1)", "(7, 2, 1)")
        .replace("patches (floor)", 'Patches "flo.*"')
    )
    text = "\ufeff" + text.replace("(volume)", "Volume // größe\n").replace("\n", line_end)
    (typed.case / "system/foamcgmDict").write_bytes(text.encode())
    for study in (clean, typed):
        study.sample(3)
    assert (
        clean.designs("train").designs.coefficients == typed.designs("train").designs.coefficients
    ).all()


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["sample", "--name", "../escape"], "cannot name a set"),
        (["sample", "--name", "a;b"], "cannot name a set"),
        (["sample", "-n", "1000000000"], "1 to 100000 designs"),
        (["sample", "-n", "5"], "--overwrite"),
        (["run", "trian"], "Did you mean 'train'?"),
        (["run", "train", "--only", "99"], "no design 99"),
        (["run", "train", "--runner", "cloud"], "no runner 'cloud'"),
        (["fit", "--method", "magic"], "no regressor 'magic'"),
        (["predict", "test", "--model", "other"], "no surrogate 'other'"),
        (["morph", "train"], "SET/ID"),
        (["init", "--patch", "roof"], "exists, with other patches"),
    ],
)
def test_a_bad_request_changes_nothing(solved_original, words, expected):
    before = contents(solved_original.case, "locks")
    assert expected in foamcgm(solved_original.case, *words, "--json", status=1)["error"]
    assert contents(solved_original.case, "locks") == before


def test_no_case_no_settings_and_an_unknown_patch(tmp_path):
    assert "no OpenFOAM case" in foamcgm(tmp_path, "status", status=1)
    before = contents(channel(tmp_path, None))
    assert "foamcgm init" in foamcgm(tmp_path, "sample", status=1)
    assert "Did you mean 'floor'?" in foamcgm(tmp_path, "init", "--patch", "flor", status=1)
    assert contents(tmp_path, "") == before and not (tmp_path / "foamcgmStudy").exists()


def test_a_path_with_a_space_is_explained(tmp_path):
    assert "path with a space" in foamcgm(channel(tmp_path / "my case"), "check", status=1)


def test_no_openfoam_and_no_network(tmp_path, monkeypatch):
    import rattler

    async def offline(*_, **__):
        raise RuntimeError("error sending request: dns error")

    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("FOAMCGM_CACHE", str(tmp_path / "cache"))
    assert "foamcgm setup" in foamcgm(channel(tmp_path / "case"), "sample", status=1)
    monkeypatch.setattr(rattler, "solve", offline)
    with pytest.raises(Exception, match="could not install.*dns error\nCheck the network"):
        Study().setup()


def test_an_openfoam_on_path_is_preferred(tmp_path, monkeypatch):
    managed = Study().setup()
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/blockMesh").symlink_to(managed.programs / "blockMesh")
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    own = Study().setup()
    assert (own.managed, own.programs, own.version) == (False, tmp_path / "bin", managed.version)


def test_the_shell_completes_commands_sets_and_models(solved):
    def completed(line):
        words = {"COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
        environment = os.environ | words | {"_FOAMCGM_COMPLETE": "bash_complete"}
        return [
            word.removeprefix("plain,") for word in foamcgm(solved.case, env=environment).split()
        ]

    assert completed("foamcgm re") == ["refine", "report"]
    assert completed("foamcgm run t") == ["test", "train"]
    assert completed("foamcgm predict --model s") == ["surrogate"]


def test_memory_is_limited_on_request_and_for_that_long(solved):
    assert foamcgm(solved.case, "fit", "--memory", 1, "--json")["runs"] == 30
    with pytest.raises(FoamcgmError, match="more than 30 GB"), within_memory(30):
        np.empty(4 << 30)
    assert resource.getrlimit(resource.RLIMIT_DATA)[0] == resource.RLIM_INFINITY
