"""Shapes, morphs and the quality gate."""

import re
import shutil
import tracemalloc
from dataclasses import replace
from functools import lru_cache

import numpy as np
from harness import compare, reference_of, scratch, seconds, shell, template
from scipy.interpolate import RBFInterpolator
from scipy.optimize import minimize
from scipy.spatial import ConvexHull

from foamcgm.foam import installation
from foamcgm.foam.control import write_bare_system
from foamcgm.foam.mesh import write_points
from foamcgm.foam.surfaces import read_surface
from foamcgm.geometry.ffd import embed
from foamcgm.geometry.lattice import Box, Lattice
from foamcgm.geometry.morph import Morph
from foamcgm.geometry.polygons import Polygons
from foamcgm.geometry.projection import Projector
from foamcgm.geometry.restraints import Restraints
from foamcgm.geometry.surface import Surface
from foamcgm.geometry.volume import Volume
from foamcgm.numerics.arrays import unit_vectors
from foamcgm.numerics.sampling import space_filling
from foamcgm.plugins import load
from foamcgm.study.case.shapes import Shapes
from foamcgm.study.designs.sources import FfdSource

BULB = Box(np.array([5.85, -0.12, -0.02]), np.array([0.45, 0.24, 0.28]))
BULB_TEXT = "origin (5.85 -0.12 -0.02); size (0.45 0.24 0.28);"
FOREBODY_TEXT = "origin (4.6 -0.45 -0.02); size (1.7 0.9 0.62);"


def hull_surface():
    tutorials = installation.require().tutorials
    return read_surface(tutorials / "resources/geometry/DTC-scaled.stl.gz").surface


def volume_exact(surface, counts, count):
    ffd = embed(replace(surface), Lattice.uniform(BULB, counts, 0.1))
    projector = Projector(ffd.space, {"volume": Volume(replace(surface), ffd.space.basis)})
    variables = projector(2 * space_filling(count, ffd.space.dimensions, 0) - 1)
    return ffd.space.basis, ffd.space.coefficients(variables)


def papers_correction(surface, basis, coefficients):
    """One coordinate after the other, each a linear problem on the full surface."""
    triangles = surface.triangles

    def volume_and_gradient(points, axis):
        a, b, c = (points[corner] for corner in triangles.T)
        i, j = (axis + 1) % 3, (axis + 2) % 3
        area = (b[:, i] - a[:, i]) * (c[:, j] - a[:, j]) - (b[:, j] - a[:, j]) * (c[:, i] - a[:, i])
        gradient = np.bincount(triangles.ravel(), np.repeat(area / 6, 3), len(points))
        return gradient @ points[:, axis], gradient

    target = volume_and_gradient(surface.points, 0)[0]
    for shape in coefficients:
        points = basis.deform(surface.points, shape)
        for axis in range(3):
            volume, gradient = volume_and_gradient(points, axis)
            row = gradient[basis.moving] @ basis.functions
            step = row * (target - volume) / (3 - axis) / (row @ row)
            points[basis.moving, axis] += basis.functions @ step


def shapes():
    surface = hull_surface()
    for counts, count in (((4, 4, 4), 600), ((5, 5, 5), 600), ((5, 5, 5), 6000), ((10, 6, 6), 600)):
        basis, coefficients = volume_exact(surface, counts, 20)
        ours = seconds(lambda c=counts, n=count: volume_exact(surface, c, n))
        theirs = seconds(lambda b=basis, c=coefficients: papers_correction(surface, b, 1.1 * c))
        compare(
            f"{count} volume-exact bulbs, lattice {counts}, {basis.count} free control points",
            ours,
            {"the paper's correction (20 shapes, scaled up)": theirs * count / 20},
        )


def nearest_by_slsqp(projector, start):
    """With our margins and their exact derivatives, each worked out once for a point."""
    space = projector.space

    @lru_cache(1)
    def linearised(key):
        shape, values, slopes = space.coefficients(np.frombuffer(key)[None]), [], []
        for inequality in projector.inequalities.values():
            margins, slopes_of = inequality.linearised(shape, 0.02)
            near = np.argsort(margins[0])[:200]
            near = near[np.isfinite(margins[0, near])]
            values.append(margins[0, near])
            slopes.append(space.pull_back(slopes_of(0 * near, near)))
        return np.concatenate(values), np.vstack(slopes)

    limits = {
        "type": "ineq",
        "fun": lambda v: linearised(v.tobytes())[0],
        "jac": lambda v: linearised(v.tobytes())[1],
    }
    return minimize(
        lambda v: ((v - start) @ (v - start) / 2, v - start),
        start,
        jac=True,
        method="SLSQP",
        bounds=[(-1, 1)] * len(start),
        constraints=limits,
        tol=1e-9,
    )


def inequalities():
    for name, settings in (("ahmed", ""), ("duct", ""), ("airfoil", ".fixedLift")):
        source = FfdSource(Shapes(reference_of(template(name), variant=settings)))
        projector = source.projector
        start = source.from_unit(space_filling(1000, len(source.names), 0))
        peer = seconds(lambda p=projector, s=start: [nearest_by_slsqp(p, one) for one in s[:20]])
        compare(
            f"1,000 {name} shapes under {', '.join(projector.inequalities)}",
            seconds(lambda p=projector, s=start: p.within_bounds(s)),
            {"SciPy's SLSQP (20 shapes, scaled up)": 50 * peer},
        )


def ellipsoid(count, radii):
    points = unit_vectors(np.random.default_rng(0).normal(size=(count, 3)))
    triangles = ConvexHull(points).simplices
    is_inward = np.linalg.det(points[triangles]) < 0
    triangles[is_inward] = triangles[is_inward, ::-1]
    return Surface(points * radii, Polygons.regular(triangles))


def many_inequalities():
    radii = np.array([1.0, 0.6, 0.4])
    surface, spar = ellipsoid(5000, radii), Box(-radii * (0.4, 0.4, 2), radii * (0.8, 0.8, 4))
    space = embed(surface, Lattice.uniform(Box.around(surface), (4, 4, 4), 0.15)).space
    asked = {
        "inside": {"box": Box(-1.05 * radii, 2.1 * radii)},
        "outside": {"surface": ellipsoid(500, 0.85 * radii), "clearance": 0.02},
        "thickness": {"direction": (0, 0, 1), "box": spar, "min": 0.69},
        "curvature": {"radius": 0.12},
    }
    start = 2 * space_filling(1000, space.dimensions, 0) - 1
    for kinds in (*([kind] for kind in asked), list(asked)):
        held = {
            kind: load("constraint", kind)(surface, space.basis, **asked[kind]) for kind in kinds
        }
        took = seconds(lambda h=held: Projector(space, h).within_bounds(start), 1)
        print(f"1,000 shapes of 5,000 points and 192 variables, {', '.join(kinds)}: {took:.3g} s")


def morphs():
    import ferreus_rbf
    from ferreus_rbf.interpolant_config import InterpolantSettings, RBFKernelType

    for name, box in (("bulb", BULB_TEXT), ("forebody", FOREBODY_TEXT)):
        shaped = Shapes(reference_of(template("DTCHull", "paper"), (BULB_TEXT, box)))
        source, points = FfdSource(shaped), shaped.mesh.points
        variables = source.from_unit(space_filling(100, len(source.names), 0))
        designs = source.designs(variables, {}, bounded=True)

        def ours(shaped=shaped, designs=designs):
            shutil.rmtree(shaped.reference.workspace.folder / "cache", ignore_errors=True)
            morph = shaped.morph(designs.basis)
            for shape in designs.coefficients:
                morph.displacement(shape)
            return morph

        moving = len(designs.basis.moving)
        moved = points[ours().moved]
        centres, nearby = moved[:moving], moved[moving:]
        moves = designs.basis.functions @ designs.coefficients[0]
        kernel = InterpolantSettings(RBFKernelType.Linear)
        peers = {
            "SciPy": lambda c=centres, m=moves, n=nearby: RBFInterpolator(c, m, kernel="linear")(n),
            "ferreus-rbf": lambda c=centres, m=moves, n=nearby, k=kernel: (
                ferreus_rbf.RBFInterpolator(c, m, k).evaluate(n)
            ),
        }
        compare(
            f"100 morphs of the {name}: {moving:,} surface and {len(nearby):,} nearby points",
            seconds(ours),
            {f"{peer} (one morph, scaled up)": 100 * seconds(work) for peer, work in peers.items()},
        )


def large_surface():
    """A wavy floor of 100,000 points under 20 layers."""
    for side in (100, 317):
        axes = np.linspace(0, 0.3, 20) ** 2, np.linspace(0, 1, side), np.linspace(0, 1, side)
        points = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, 3)
        floor, waves = np.arange(side * side), np.random.default_rng(0).normal(0, 3, (3, 64))
        tracemalloc.start()
        took = seconds(
            lambda p=points, f=floor, w=waves: Morph.build(p, f, np.sin(p[f] @ w), Restraints()), 1
        )
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        print(
            f"Morph set-up, {len(floor):,} surface points of {len(points):,}, 64 functions: "
            f"{took:.3g} s, {peak:,.0f} MB"
        )


def gate():
    for size, scales in (("small", (16, 8, 4, 2, 0.5, 1)), ("paper", (16, 1))):
        shaped = Shapes(reference_of(template("DTCHull", size)))
        source, case = FfdSource(shaped), scratch("gate")
        shape = source.designs(source.from_unit(space_filling(2, len(source.names), 0)), {}, True)
        morph = shaped.morph(shape.basis)
        judge = shaped.gate(shaped.ffd.space.basis, morph.moved).judge
        shutil.copytree(shaped.reference.folder / "constant/polyMesh", case / "constant/polyMesh")
        write_bare_system(case)
        agreed, said = 0, []
        for scale in scales:
            points = morph.apply(shaped.mesh.points, scale * shape.coefficients[0])
            write_points(case / "constant/polyMesh", points)
            theirs = seconds(
                lambda c=case, s=said: s.append(shell(c, "checkMesh -constant 2>&1 || true")), 1
            )
            inverted = (
                re.search("incorrectly oriented|negative cell volume|not planar", said[-1])
                is not None
            )
            agreed += inverted == (judge(points).inverted > 0)
        compare(
            f"Quality gate, {shaped.mesh.cells.count:,} cells (same verdict on inversion in "
            f"{agreed} of {len(scales)})",
            seconds(lambda j=judge, p=points: j(p)),
            {"checkMesh": theirs},
        )


def generating():
    for name, latent in (("DTCHull", 10), ("bunny", 15)):
        study = template(name)
        study.sample(400, name="shapes", seed=2)
        trained = seconds(lambda s=study, r=latent: s.train("vae", "shapes", latent=r), 1)
        took = [
            seconds(
                lambda s=s: s.designs(s.from_unit(space_filling(10_000, len(s.names), 0)), {}, True)
            )
            for s in (study.generator("vae"), FfdSource(Shapes(reference_of(study))))
        ]
        compare(
            f"10,000 {name} shapes by a vae (trained in {trained:.2g} s)", took[0], {"FFD": took[1]}
        )


BENCHMARKS = [shapes, inequalities, many_inequalities, generating, morphs, large_surface, gate]
