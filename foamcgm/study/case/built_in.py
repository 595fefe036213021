"""The function objects of the settings' built-in outputs, for this case."""

from collections.abc import Mapping

from foamcgm.errors import blaming
from foamcgm.foam.builtin.functions import Functions
from foamcgm.foam.inputs.case_files import CaseFiles
from foamcgm.foam.landmarks import zones_in
from foamcgm.foam.layout import MESH
from foamcgm.study.case.reference import Reference
from foamcgm.study.settings.outputs import BuiltIn


def function_objects(reference: Reference, files: CaseFiles, outputs: Mapping[str, BuiltIn]) -> str:
    """As the entries of a `functions` dictionary."""
    zones = []
    if any(output.request.zone for output in outputs.values()):
        zones = [zone.name for zone in zones_in(reference.folder / MESH) if zone.of == "cell"]
    functions = Functions(files, reference.current.start, reference.mesh, zones)
    every: dict[str, str] = {}
    for name, output in outputs.items():
        with blaming(f"{output.place}: output {name}"):
            every |= functions.of(output.request)
    return " ".join(f"{name} {{ {body} }}" for name, body in every.items())


def in_control_dict(reference: Reference, files: CaseFiles) -> dict[str, object]:
    outputs = reference.workspace.settings.built_in
    return {"functions": f"{{ {function_objects(reference, files, outputs)} }}"} if outputs else {}
