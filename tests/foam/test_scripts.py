from foamcgm.foam.scripts import plan


def test_an_allrun_is_split_through_the_scripts_it_calls(tmp_path):
    (tmp_path / "Allrun.pre").write_text(
        "runApplication blockMesh\nrestore0Dir\nrunApplication -s a \\\n setFields -dict 'system/my dict'\n"
    )
    (tmp_path / "Allrun").write_text(
        "./Allrun.pre\r\n# runApplication setExprFields\r\nrunApplication decomposePar\r\n"
        "mpirun -np 4 potentialFoam -parallel -writephi > log.potential 2>&1\r\n"
        "if true; then runParallel $(getApplication); fi\r\n"
        "runApplication reconstructPar\r\nrunApplication foamToVTK -latestTime\r\n"
    )
    found = plan(tmp_path, "simpleFoam")
    assert found.mesh == ["./Allrun"]
    assert found.solve == [
        "setFields -dict 'system/my dict'",
        "potentialFoam -writephi",
        "simpleFoam",
    ]
    assert found.left_out == ["foamToVTK -latestTime"]


def test_without_an_allrun_the_dictionaries_tell(tmp_path):
    (tmp_path / "system").mkdir()
    for name in ("blockMeshDict", "snappyHexMeshDict", "setFieldsDict"):
        (tmp_path / "system" / name).touch()
    found = plan(tmp_path, "interFoam")
    assert (found.mesh, found.solve) == (
        ["blockMesh", "snappyHexMesh -overwrite"],
        ["setFields", "interFoam"],
    )
