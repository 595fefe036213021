"""The documented examples work, and the documents point at things that exist."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from support.openfoam import edit, openfoam

from foamcgm import Study
from foamcgm.cli import main
from foamcgm.foam import installation
from foamcgm.foam.mesh import read_mesh

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("tutorials/*.md")])


def blocks(page, language):
    return "\n".join(
        re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.S | re.M)
    )


@pytest.mark.parametrize(
    "page", [*PAGES, *ROOT.glob("templates/*/Allrun*")], ids=lambda p: str(p.relative_to(ROOT))
)
def test_commands_options_and_links_exist(page):
    text = page.read_text()
    for line in re.findall(
        r"(?:^|`)foamcgm ([a-z][^`\n]*)",
        "\n".join(re.findall(r"```.*?```|`[^`]+`", text, re.S)) or text,
        re.M,
    ):
        name, *words = shlex.split(line, comments=True)
        known = {"--help"} | {option for one in main.commands[name].params for option in one.opts}
        assert {word for word in words if re.fullmatch("--?[a-z][a-z-]*", word)} <= known, line
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_every_command_is_documented():
    text = (ROOT / "docs/commands.md").read_text()
    assert [name for name in main.commands if f"`{name}`" not in text] == []


def test_the_python_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(blocks("docs/python.md", "python"), names)
    assert names["fitted"]["lift"].error < 0.2 and names["batch"].fields["p"].shape[::2] == (3, 1)


def test_the_own_case_page(tmp_path):
    tutorial = installation.require().tutorials / "incompressible/simpleFoam/pitzDaily"
    case = shutil.copytree(tutorial, tmp_path / "case")
    edit(case / "system/controlDict", "2000", "130")
    openfoam(case, "set -e\n" + blocks("docs/own-case.md", "sh").replace("-n 20", "-n 6"))
    assert (case / "foamcgmStudy/predictions/new/0001/VTK/internal.vtu").exists()
    # So few iterations may leave one run too unsure to learn from.
    assert re.search("has learnt from [56] runs", (case / "foamcgmStudy/report.html").read_text())


def test_the_allrun_tutorial(tmp_path):
    Study(tmp_path).init(template="airfoil")
    openfoam(tmp_path, blocks("tutorials/allrun.md", "sh"))
    assert "solution converged" in (tmp_path / "log.simpleFoam").read_text()
    own, unmorphed = (
        read_mesh(tmp_path / f / "constant/polyMesh") for f in (".", "foamcgmStudy/reference")
    )
    assert abs(own.points - unmorphed.points).max() > 1e-3


def test_the_fixed_lift_settings_measure_the_section_and_keep_its_spar(tmp_path):
    study = Study(tmp_path)
    study.init(template="airfoil")
    shutil.copy(tmp_path / "system/foamcgmDict.fixedLift", tmp_path / "system/foamcgmDict")
    checked = study.check()
    # NACA 0012 is 0.1148 thick at a fifth of its chord, and 0.12 at most.
    assert checked.ok and checked.parameters["depth"] == pytest.approx(0.1148, abs=1e-3)
