"""The design problems on which optimisers are compared."""

import math
import re
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from harness import WORK

from foamcgm import Study
from foamcgm.foam.control import write_dictionary
from foamcgm.study.workspace import SETTINGS

AIR = Path(__file__).parent.parent / "templates/steadyAir"
LAMINAR_SCHEMES = """ddtSchemes { default steadyState; } gradSchemes { default Gauss linear; }
divSchemes { default Gauss linear; div(phi,U) bounded Gauss linearUpwind grad(U); }
laplacianSchemes { default Gauss linear corrected; } snGradSchemes { default corrected; }"""


@dataclass(frozen=True)
class Problem:
    name: str
    make: Callable[[Path], None]
    objective: str
    budget: int  # solves, for a search without gradients
    held: str | None = None  # an output that must not fall
    trim: str | None = None  # the parameter that holds it

    def study(self, label):
        """A fresh copy of a study that is meshed and proved once."""
        first, case = WORK / "optimization" / self.name, WORK / "optimization/tries" / label
        if not (first / "foamcgmStudy/snapshots").is_dir():
            self.make(first)
            Study(first).run("reference")
        shutil.rmtree(case, ignore_errors=True)
        return Study(shutil.copytree(first, case, symlinks=True))


def edit_settings(case, pattern, new):
    path = case / SETTINGS
    text, count = re.subn(pattern, new, path.read_text(), count=1)
    assert count, pattern
    path.write_text(text)


def write_planar_case(case, corners, blocks, curves, patches):
    """Blocks are four corners, two cell counts and two gradings. Curves and patches are edges."""
    shutil.copytree(AIR, case, dirs_exist_ok=True)
    up, depths = len(corners), (0, 0.1)
    vertices = " ".join(f"({x} {y} {z})" for z in depths for x, y in corners)
    hexes = " ".join(
        f"hex ({' '.join(str(c + k) for k in (0, up) for c in quad)}) ({counts} 1) "
        f"simpleGrading ({grading} 1)"
        for quad, counts, grading in blocks
    )
    edges = " ".join(
        f"polyLine {a + k} {b + k} ({' '.join(f'({x:.8f} {y:.8f} {z})' for x, y in line)})"
        for (a, b), line in curves.items()
        for k, z in zip((0, up), depths, strict=True)
    )
    boundary = " ".join(
        f"{name} {{ type {'patch' if name.endswith('let') else 'wall'}; "
        f"faces ({' '.join(f'({a} {b} {b + up} {a + up})' for a, b in sides)}); }}"
        for name, sides in patches.items()
    )
    write_dictionary(
        case / "system/blockMeshDict",
        f"vertices ({vertices});\nblocks ({hexes});\nedges ({edges});\nboundary ({boundary});\n"
        "defaultPatch { name sides; type empty; }",
    )
    write_dictionary(
        case / "system/controlDict",
        "application simpleFoam; startFrom latestTime; stopAt endTime; endTime 1500; deltaT 1; "
        "writeControl timeStep; writeInterval 1500; writeFormat binary;",
    )


def make_laminar(case, viscosity):
    for name in ("k", "omega", "nut"):
        (case / "0.orig" / name).unlink()
    for name, old, new in (("0.orig/U", "(20 0 0)", "(1 0 0)"), ("system/fvSolution", "-5", "-6")):
        (case / name).write_text((case / name).read_text().replace(old, new))
    write_dictionary(case / "system/fvSchemes", LAMINAR_SCHEMES)
    write_dictionary(case / "constant/turbulenceProperties", "simulationType laminar;")
    write_dictionary(
        case / "constant/transportProperties", f"transportModel Newtonian; nu {viscosity};"
    )


def arc(radius, start, end, count=40):
    """The points between its ends. Angles are in degrees."""
    angles = (math.radians(start + (end - start) * k / count) for k in range(1, count))
    return [(radius * math.cos(angle), radius * math.sin(angle)) for angle in angles]


def bend(case):
    """A laminar S-bend at Re 500."""
    floor, width, across = [(-2, -0.2), (-1, -0.2), (1, 0.1), (3, 0.1)], 0.38, 24
    rise = [(-1 + 2 * t, -0.2 + 0.3 * t * t * (3 - 2 * t)) for t in (k / 40 for k in range(1, 40))]
    write_planar_case(
        case,
        floor + [(x, y + width) for x, y in floor],
        [
            ((i, i + 1, i + 5, i + 4), f"{n} {across}", f"{ratio} ((1 1 3) (1 1 0.3333))")
            for i, (n, ratio) in enumerate([(14, 0.5), (48, 1), (24, 2.5)])
        ],
        {(1, 2): rise, (5, 6): [(x, y + width) for x, y in rise]},
        {
            "inlet": [(0, 4)],
            "outlet": [(3, 7)],
            "bend": [(1, 2), (5, 6)],
            "straight": [(0, 1), (2, 3), (4, 5), (6, 7)],
        },
    )
    make_laminar(case, 7.6e-4)
    Study(case).init("bend")


def cylinder(case):
    """At Re 40. The best section of its area is about twice as long."""
    angles = [0, 90, 180, 270]
    ring = [(math.cos(math.radians(a)), math.sin(math.radians(a))) for a in angles]
    sides = [(i, (i + 1) % 4) for i in range(4)]
    write_planar_case(
        case,
        [(r * x, r * y) for r in (0.5, 12) for x, y in ring],
        [((a, a + 4, b + 4, b), "36 20", "60 1") for a, b in sides],
        {
            (a + k, b + k): arc(radius, angles[a], angles[a] + 90)
            for a, b in sides
            for k, radius in ((0, 0.5), (4, 12))
        },
        {"inlet": [(5, 6), (6, 7)], "outlet": [(4, 5), (7, 4)], "body": sides},
    )
    make_laminar(case, 0.025)
    Study(case).init("body")


def elbow(case):
    """A sharp right-angled turn in air at Re 130,000, with k-omega SST."""
    inner, outer = 0.07, 0.17
    stations = [[(-0.4, -r), (0, -r), (r, 0), (r, 0.8)] for r in (outer, inner)]
    write_planar_case(
        case,
        stations[0] + stations[1],
        [
            ((i, i + 1, i + 5, i + 4), f"{n} 22", f"{ratio} ((1 1 2) (1 1 0.5))")
            for i, (n, ratio) in enumerate([(20, 0.25), (36, 1), (36, 6)])
        ],
        {(1, 2): arc(outer, -90, 0), (5, 6): arc(inner, -90, 0)},
        {
            "inlet": [(0, 4)],
            "outlet": [(3, 7)],
            "bend": [(1, 2), (5, 6)],
            "straight": [(0, 1), (2, 3), (4, 5), (6, 7)],
        },
    )
    Study(case).init("bend")


def diffuser(case):
    """A straight-walled widening from 0.1 to 0.18 m, in air at 20 m/s, with k-omega SST."""
    stations = [(-0.5, 0.05), (0, 0.05), (0.45, 0.09), (1.2, 0.09)]
    write_planar_case(
        case,
        [(x, side * y) for side in (-1, 1) for x, y in stations],
        [
            ((i, i + 1, i + 5, i + 4), f"{n} 26", f"{ratio} ((1 1 2) (1 1 0.5))")
            for i, (n, ratio) in enumerate([(22, 0.25), (44, 1), (30, 4)])
        ],
        {},
        {
            "inlet": [(0, 4)],
            "outlet": [(3, 7)],
            "cone": [(1, 2), (5, 6)],
            "straight": [(0, 1), (2, 3), (4, 5), (6, 7)],
        },
    )
    Study(case).init("cone")


def airfoil(case):
    Study(case).init(template="airfoil")
    edit_settings(case, r"\(0 0.12 0\)", "(0 0.25 0)")
    edit_settings(case, r"// (angle .*range) .*", r"\1 (2 6); }")


def ahmed(case):
    Study(case).init(template="ahmed")


PROBLEMS = {
    problem.name: problem
    for problem in (
        Problem("bend", bend, "loss", 60),
        Problem("airfoil", airfoil, "drag", 60, held="lift", trim="angle"),
        Problem("ahmed", ahmed, "drag", 40),
        Problem("elbow", elbow, "loss", 60),
        Problem("diffuser", diffuser, "loss", 60),
        Problem("cylinder", cylinder, "drag", 60),
    )
}
