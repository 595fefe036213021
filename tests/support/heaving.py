"""A channel whose floor heaves, solved by pimpleFoam."""

from support.openfoam import channel, edit, put

SETTINGS = """
shape { patches (roof); box { origin (0.9 0.75 0); size (2.2 0.5 0.1); } lattice (5 2 1);
        amplitude (0 0.2 0); pinned (yMax); }
parameters { speed { file "constant/inflow"; entry speed; range (0.8 1.2); } }
window { start 1; }
fields (U p);
outputs { lift { function forces; column total_y; statistic amplitude; }
          beat { function forces; column total_y; statistic frequency; } }
"""
CELLS, HEIGHT = 48, 0.05


def heaving(case, settings=SETTINGS):
    """Its time step follows the speed, so every run is written at times of its own."""
    channel(case, settings, cells="(12 4 1)")
    (case / "constant/inflow").write_text("speed 1;\n")
    edit(case / "0.orig/U", "speed 1;", '#include "<constant>/inflow"')
    edit(case / "0.orig/U", "type noSlip;", "type movingWallVelocity; value uniform (0 0 0);")
    edit(case / "system/fvSchemes", "steadyState", "backward")
    edit(case / "system/fvSolution", "U 0.9;", "")
    control = case / "system/controlDict"
    edit(control, "simpleFoam;", 'pimpleFoam;\n#include "<constant>/inflow"')
    edit(control, "endTime 400; deltaT 1;", "endTime 2.5; deltaT #eval{ 0.0125/$speed };")
    edit(control, "timeStep; writeInterval 400;", "runTime; writeInterval 0.04; purgeWrite 2;")
    put(
        case,
        "constant/dynamicMeshDict",
        "dynamicFvMesh dynamicMotionSolverFvMesh; motionSolverLibs (fvMotionSolvers);"
        "motionSolver displacementLaplacian; diffusivity uniform;",
    )
    put(
        case,
        "0.orig/pointDisplacement",
        f"""dimensions [0 1 0 0 0 0 0]; internalField uniform (0 0 0);
        boundaryField {{ "front|back" {{ type empty; }} "inlet|outlet" {{ type slip; }}
            roof {{ type fixedValue; value uniform (0 0 0); }}
            floor {{ type oscillatingDisplacement; amplitude (0 {HEIGHT} 0); omega 10;
                     value uniform (0 0 0); }} }}""",
        "pointVectorField",
    )
    return case
