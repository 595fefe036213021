"""One solution in every ordinary form on disk gives the same arrays."""

import re
import shutil

import fluidfoam
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.openfoam import edit, openfoam, put, solid_channel

from foamcgm import FoamcgmError
from foamcgm.foam.fields import read_field, write_field
from foamcgm.foam.mesh import read_mesh
from foamcgm.foam.results import Results
from foamcgm.foam.snapshot import flatten, layout_of, unflatten

FIELDS = ("p", "U", "phi", "grad(U)", "UPrime2Mean", "pointDisplacement", "Uf")
BINARY = "sed -i 's/writeFormat ascii/writeFormat binary/' system/controlDict && foamFormatConvert"
SPLIT = "decomposePar -time 0: {} && rm -r 0.1 0.2/[!p]* 0.2/p 0.2/phi 0.2/pointDisplacement"
# decomposePar and reconstructPar would work the gradient's patch values out anew.
KEEP_GRADIENT = "find . -name 'grad(U)' -exec sed -i s/extrapolatedC/c/ {} +"
CONVERSIONS = {
    "binary": BINARY,
    "gzip": "gzip -r constant/polyMesh 0.1 0.2",
    "binary gzip": f"{BINARY} && gzip -r constant/polyMesh 0.1 0.2",
    "decomposed": SPLIT.format(""),
    "decomposed binary": f"{BINARY} && {SPLIT.format('')}",
    "collated": SPLIT.format("-fileHandler collated"),
    "collated binary": f"{BINARY} && {SPLIT.format('-fileHandler collated')}",
    "crlf": r"find constant 0.1 0.2 -type f -exec sed -i 's/$/\r/' {} +",
    "odd times": "mv 0.1 1e-05 && mv 0.2 10.0 && cp -r 1e-05 9 && cp -r 0 0.bak && touch 99",
}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """Transient, with a floor that moves, and fields of every rank on cells, faces and points."""
    case = solid_channel(tmp_path_factory.mktemp("forms"))
    edit(case / "system/fvSchemes", "steadyState", "Euler")
    with (case / "system/controlDict").open("a") as stream:
        stream.write(
            """endTime 0.2; deltaT 0.05; writeInterval 2;
            functions {
              gradient { type grad; libs (fieldFunctionObjects); field U; writeControl writeTime; }
              average { type fieldAverage; libs (fieldFunctionObjects); writeControl writeTime;
                        fields (U { mean on; prime2Mean on; base time; }); } }\n"""
        )
    motion = "motionSolver displacementLaplacian; diffusivity uniform;"
    put(
        case,
        "constant/dynamicMeshDict",
        f"dynamicFvMesh dynamicMotionSolverFvMesh; motionSolverLibs (fvMotionSolvers); {motion}",
    )
    put(
        case,
        "0.orig/pointDisplacement",
        """dimensions [0 1 0 0 0 0 0]; internalField uniform (0 0 0);
        boundaryField { "front|back" { type symmetryPlane; } "inlet|outlet" { type slip; }
          roof { type fixedValue; value $internalField; }
          floor { type oscillatingDisplacement; amplitude (0 .05 0); omega 4; value $internalField; } }""",
        "pointVectorField",
    )
    put(
        case,
        "system/decomposeParDict",
        "numberOfSubdomains 4; method simple; coeffs { n (2 2 1); }",
    )
    openfoam(case, f"cp -r 0.orig 0 && pimpleFoam && {KEEP_GRADIENT}")
    return case


def arrays(case, names=FIELDS):
    mesh = read_mesh(case / "constant/polyMesh")
    results = Results(case, mesh)
    time = results.times[-1]
    points = results.moved_points(time)
    fields = {name: flatten(results.field(time, name), mesh, points) for name in names}
    return fields | {
        "points": points,
        "faces": mesh.cells.faces.vertices,
        "owner": mesh.cells.owner,
    }


def assert_same(ours, theirs, tolerance=1e-13):
    for name, values in ours.items():
        np.testing.assert_allclose(
            values, theirs[name], atol=tolerance * np.abs(values).max(), rtol=0, err_msg=name
        )


def test_ascii_is_read_as_fluidfoam_reads_it(original):
    ours = arrays(original)
    for name in ("p", "U", "grad(U)", "UPrime2Mean", "phi"):
        theirs = np.atleast_2d(fluidfoam.readfield(str(original), "0.2", name, precision=30)).T
        np.testing.assert_allclose(ours[name][: len(theirs)], theirs, atol=1e-15)


def test_values_left_to_the_solver_are_the_solvers(original, tmp_path):
    case = shutil.copytree(original, tmp_path / "case")
    openfoam(case, "postProcess -latestTime -funcs '(mag(p) components(U))'")
    ours = arrays(case, ["p", "U", "mag(p)", "Ux", "Uy"])
    np.testing.assert_allclose(np.abs(ours["p"]), ours["mag(p)"], atol=1e-13)
    np.testing.assert_allclose(ours["U"][:, :2], np.hstack([ours["Ux"], ours["Uy"]]), atol=1e-13)


@pytest.mark.parametrize("form", CONVERSIONS)
def test_converted_by_openfoam(original, tmp_path, form):
    case = shutil.copytree(original, tmp_path / "case")
    openfoam(case, CONVERSIONS[form])
    assert_same(arrays(case), arrays(original))


def test_a_moving_mesh_solved_in_parallel(original, tmp_path):
    case = shutil.copytree(original, tmp_path / "case")
    put(case, "system/decomposeParDict", "numberOfSubdomains 2; method scotch;")
    openfoam(case, "rm -r 0.1 0.2 && decomposePar && mpirun -np 2 pimpleFoam -parallel")
    openfoam(case, KEEP_GRADIENT)
    in_pieces = arrays(case)
    openfoam(case, "reconstructPar && rm -r processor*")
    assert_same(in_pieces, arrays(case))


def rewrite_lists(path, old, width, convert):
    data, result, at = path.read_bytes(), b"", 0
    while found := re.compile(rb"\n(\d+)\n\(").search(data, at):
        values = np.frombuffer(data, old, int(found[1]) * width, found.end())
        result += data[at : found.end()] + convert(values)
        at = found.end() + values.nbytes
    path.write_bytes(result + data[at:])


@pytest.mark.parametrize(("order", "label", "scalar"), [("<", 8, 8), ("<", 4, 4), (">", 4, 8)])
def test_other_builds(original, tmp_path, order, label, scalar):
    case = shutil.copytree(original, tmp_path / "case")
    openfoam(case, BINARY)
    widths = {"0.2/p": 1, "0.2/U": 3, "constant/polyMesh/points": 3, "0.2/polyMesh/points": 3}
    widths |= {f"constant/polyMesh/{name}": 0 for name in ("faces", "owner", "neighbour")}
    arch = f"{'LSB' if order == '<' else 'MSB'};label={8 * label};scalar={8 * scalar}"
    for name, width in widths.items():
        new = f"{order}f{scalar}" if width else f"{order}i{label}"
        rewrite_lists(
            case / name,
            "<f8" if width else "<i4",
            width or 1,
            lambda v, new=new: v.astype(new).tobytes(),
        )
        (case / name).write_bytes(
            (case / name).read_bytes().replace(b"LSB;label=32;scalar=64", arch.encode())
        )
    assert_same(arrays(case, ["p", "U"]), arrays(original), 1e-7 if scalar == 4 else 1e-15)


def test_compact_faces_in_ascii(original, tmp_path):
    case = shutil.copytree(original, tmp_path / "case")
    openfoam(case, BINARY)
    faces = case / "constant/polyMesh/faces"
    rewrite_lists(faces, "<i4", 1, lambda values: " ".join(map(str, values)).encode())
    edit(faces, "binary;", "ascii;")
    assert_same(arrays(case), arrays(original))


def test_macros_patterns_and_uniform_values_are_resolved_as_openfoam_does(original, tmp_path):
    case = shutil.copytree(original, tmp_path / "case")
    mesh = read_mesh(case / "constant/polyMesh")
    ours = read_field(case / "0/U", mesh)
    openfoam(case, f"{BINARY} -time 0")
    theirs = read_field(case / "0/U", mesh)
    assert {p: c["type"] for p, c in ours.conditions.items()} == {
        p: c["type"] for p, c in theirs.conditions.items()
    }
    np.testing.assert_array_equal(
        flatten(ours, mesh, mesh.points), flatten(theirs, mesh, mesh.points)
    )


def test_openfoam_reads_back_what_we_write(original, tmp_path):
    case = shutil.copytree(original, tmp_path / "case")
    mesh, before = read_mesh(case / "constant/polyMesh"), arrays(original)
    for name in FIELDS:
        path = case / "0.2" / name
        write_field(path, layout_of(read_field(path, mesh)))
        write_field(path, unflatten(before[name], read_field(path, mesh), mesh))
    openfoam(case, "foamFormatConvert")
    assert all(b"ascii" in (case / "0.2" / name).read_bytes()[:900] for name in FIELDS)
    assert_same(arrays(case), before)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ("truncate -s 3000 0.2/U", "truncated"),
        (f"{BINARY} && truncate -s 3000 0.2/U", "truncated"),
        ("gzip 0.2/U && truncate -s 900 0.2/U.gz", "truncated"),
        ("truncate -s 0 0.2/U", "no FoamFile header"),
        ("sed -i '40s/.*/(nan 0 -inf)/' 0.2/U", "not finite"),
        ("sed -i '40d' 0.2/U", "announces"),
        ("sed -i '40s/.*/(1 two 3)/' 0.2/U", "not a number"),
        (rf"{BINARY} && sed -i '0,/^[0-9]\+$/s//1000000000000/' 0.2/U", "1000000000000 entries"),
    ],
)
def test_a_damaged_field_is_refused_by_name(original, tmp_path, damage, message):
    case = shutil.copytree(original, tmp_path / "case")
    openfoam(case, damage)
    with pytest.raises(FoamcgmError, match=rf"0\.2/U.*{message}"):
        arrays(case)


@settings(max_examples=150)
@given(st.floats(0, 1), st.sampled_from(["0.2/U", "0.2/phi"]), st.booleans())
def test_a_field_cut_anywhere_is_refused_or_whole(original, fraction, name, binary):
    mesh, path = read_mesh(original / "constant/polyMesh"), original / "cut"
    whole = read_field(original / name, mesh)
    write_field(path, whole) if binary else shutil.copy(original / name, path)
    path.write_bytes(path.read_bytes()[: int(fraction * path.stat().st_size)])
    try:
        cut = read_field(path, mesh)
    except FoamcgmError as error:
        assert "cut" in str(error)
    else:
        assert np.array_equal(flatten(cut, mesh, mesh.points), flatten(whole, mesh, mesh.points))
