import numpy as np
import pytest
from scipy.integrate import cumulative_trapezoid
from support.openfoam import edit, foamcgm, openfoam, put
from support.shapes import ellipsoid, volume

from foamcgm import FoamcgmError, Study
from foamcgm.foam.fields import Values, read_field, write_field
from foamcgm.foam.mesh import read_mesh, write_points
from foamcgm.foam.surfaces import write_surface
from foamcgm.geometry.cells import cell_geometry


def from_template(case, name, **options):
    Study(case).init(template=name, **options)
    return Study(case)


def mesh_of(study, run="reference"):
    return read_mesh(study.case / "foamcgmStudy" / run / "constant/polyMesh")


def test_the_airfoil_matches_the_wind_tunnel_and_keeps_its_area(tmp_path):
    study = from_template(tmp_path, "airfoil")
    outputs = study.run("reference").runs[0].outputs
    # Ladson, NASA TM 4074: NACA 0012, tripped, Re = 6 million, 4.04 degrees.
    assert outputs["lift"] == pytest.approx(0.4316, rel=0.1)
    assert outputs["drag"] == pytest.approx(0.00823, rel=0.3)
    study.sample(2)
    study.run(prepare_only=True)

    def area(mesh):
        edges = mesh.points[mesh.polygons(mesh.patches[0]).edges()]
        (x0, y0, _), (x1, y1, _) = edges[(edges[..., 2] == 0).all(axis=1)].transpose(1, 2, 0)
        return abs(np.sum(x0 * y1 - x1 * y0)) / 2

    assert area(mesh_of(study)) == pytest.approx(0.0817, rel=0.005)
    assert area(mesh_of(study, "runs/train/0001")) == pytest.approx(area(mesh_of(study)), rel=1e-12)


def test_a_template_overwrites_nothing(tmp_path):
    from_template(tmp_path / "a", "airfoil")
    edit(tmp_path / "a/system/foamcgmDict", "0.12", "0.05")
    assert not Study(tmp_path / "a").init(template="airfoil").written
    with pytest.raises(FoamcgmError, match="overwrites nothing"):
        from_template(tmp_path / "a", "DTCHull")
    assert "0.05" in (tmp_path / "a/system/foamcgmDict").read_text()


def test_the_bunny_surrogate_is_accurate_on_unseen_runs(tmp_path):
    study = from_template(tmp_path, "bunny")
    openfoam(tmp_path, "sed -i '/foamcgm predict/,$d' Allrun && ./Allrun")
    scored = study.model().fitted["T"]
    assert scored.test_error <= 0.05 and 0.85 <= scored.test_coverage <= 0.95
    assert len(study.designs("test").designs.variables) == 54
    before, after = mesh_of(study), mesh_of(study, "runs/test/0007")
    bunny = before.patch_points(before.patches[-1])
    np.testing.assert_allclose(
        after.points[bunny].mean(0), before.points[bunny].mean(0), atol=1e-12 * 100
    )


def test_the_bunnys_poisson_problem_converges_at_second_order(tmp_path):
    """The bump's potential in free space, on a bent mesh whose Neumann face halves the bump."""
    egg = ellipsoid()
    write_surface(tmp_path / "egg.stl", egg, egg.points)
    case = from_template(tmp_path / "case", "bunny", surface=tmp_path / "egg.stl").case
    (case / "constant/placement").write_text("centreX 0; centreY 0; centreZ 0;")
    r = np.linspace(1e-6, 40, 400_001)
    enclosed = cumulative_trapezoid(
        r**2 * np.exp(1 - 1 / np.maximum(1 - r**2 / 100, 1e-3)), r, initial=0
    )
    potential = cumulative_trapezoid(enclosed / r**2, r, initial=0)
    # The template scales the source to the whole bump's integral, which doubles it in a half space.
    potential = 2 * (potential - potential[-1] - enclosed[-1] / 40)

    def exact(points):
        return np.interp(np.linalg.norm(points, axis=0), r, potential)

    errors = []
    for n in (10, 20):
        corners = "(-14 0 -14) (14 0 -14) (14 14 -14) (-14 14 -14) (-14 0 14) (14 0 14) (14 14 14) (-14 14 14)"
        put(
            case,
            "system/blockMeshDict",
            f"""vertices ({corners}); blocks (hex (0 1 2 3 4 5 6 7) ({2 * n} {n} {2 * n}) simpleGrading (1 1 1));
            boundary (bunny {{ type wall; faces ((0 1 5 4)); }}); defaultPatch {{ name base; type patch; }}""",
        )
        openfoam(case, "rm -rf 0 2 && blockMesh && cp -r 0.orig 0")
        mesh = read_mesh(case / "constant/polyMesh")
        points = mesh.points + np.prod(
            np.sin(np.pi * mesh.points / 14) ** 2, axis=1, keepdims=True
        ) * [1, 0.6, -0.8]
        write_points(case / "constant/polyMesh", points)
        geometry, field = cell_geometry(mesh.cells, points.T.copy()), read_field(case / "0/T", mesh)
        field.conditions["base"]["value"] = Values(
            "scalar", exact(geometry.face_centres[:, mesh.patches[1].faces])[:, None]
        )
        write_field(case / "0/T", field)
        openfoam(case, "laplacianFoam")
        miss = read_field(case / "2/T", mesh).internal[:, 0] - exact(geometry.centres)
        errors.append(
            np.sqrt(np.average(miss**2, weights=geometry.volumes)) / np.abs(potential).max()
        )
    assert errors[1] < 1e-3 and np.log2(errors[0] / errors[1]) == pytest.approx(2, abs=0.2)


def test_the_small_hull_keeps_its_displacement_and_its_plane(tmp_path):
    study = from_template(tmp_path, "DTCHull")
    edit(tmp_path / "system/foamcgmDict", "warm;", "cold;")
    study.sample(2)
    assert study.run(prepare_only=True).ok
    before, after = mesh_of(study), mesh_of(study, "runs/train/0001")
    patches = {patch.name: patch for patch in before.patches}
    plane = before.patch_points(patches["midPlane"])
    assert np.array_equal(after.points[plane, 1], before.points[plane, 1])
    assert np.abs(after.points - before.points)[plane].max() > 0.002
    hull = before.polygons(patches["hull"])
    assert volume(hull, after.points, np.zeros(3)) == pytest.approx(
        volume(hull, before.points, np.zeros(3)), rel=1e-12
    )
    assert "Nothing would fail" in foamcgm(tmp_path, "check")


@pytest.mark.slow
def test_the_small_hulls_drag_is_the_towing_tanks(tmp_path):
    study = from_template(tmp_path, "DTCHull")
    assert study.run("reference").runs[0].outputs["drag"] == pytest.approx(31.83, rel=0.05)
