"""Whether each kind of result still matches the case. Needs no NumPy, so `status` is quick."""

import re
from functools import cached_property

from foamcgm.foam.layout import MESH
from foamcgm.study.ledger import earlier_formats, own_mesh
from foamcgm.study.ledger.current import DURATION, current_case
from foamcgm.study.ledger.inputs import FROM, SETTING
from foamcgm.study.manifests import read_set_manifest
from foamcgm.study.manifests.models import ModelManifest, SurrogateManifest
from foamcgm.study.manifests.runs import RunInputs, RunMarker
from foamcgm.study.manifests.sets import SET_FILE
from foamcgm.study.store.fingerprints import Fingerprint, changed
from foamcgm.study.workspace import Workspace

# A stored design is what it is, whatever bounds later ones are drawn within.
BOUNDS = re.compile(
    r"shape/((sample)?amplitude|sampling|weights)|parameters/.*/(range|scale)", re.I
)
# With other values of these, a design's numbers would mean something else.
BINDING = re.compile(r"shape/patches|parameters/.*/(file|entry|component|also(/.*)?)", re.I)


class Freshness:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.current = workspace, current_case(workspace)
        self._solve_changes: dict[tuple[object, ...], list[str]] = {}

    @cached_property
    def reference_changes(self) -> list[str]:
        current, preparation = self.current, self.current.preparation
        if current.reference is None:
            return []
        if preparation is None:
            return earlier_formats.mesh_changes(current)
        if current.own_mesh_is_touched and not own_mesh.case_has_reference_mesh(self.workspace):
            return [MESH]
        if preparation.refused and preparation.refused == current.state_of(preparation):
            return self.script_changes or [MESH]
        if preparation.own_mesh and not own_mesh.stamps(current.case):
            return current.script_changes(preparation.spare_inputs)
        return current.script_changes(preparation.inputs, only=preparation.mesh_inputs)

    @cached_property
    def script_changes(self) -> list[str]:
        """What the steps may have changed with. Only running the script again can tell."""
        preparation = self.current.preparation
        return self.current.script_changes(preparation.inputs) if preparation else []

    @cached_property
    def collect_inputs(self) -> Fingerprint:
        keys = ("fields", "outputs", "run/residual", "morph/maxNonOrtho", "morph/maxSkewness")
        inputs = self.workspace.settings_inputs(*keys, "window/start", "window/end", "window/every")
        if any(key.lower() == "window" for key in self.workspace.dictionary):
            inputs["window"] = "present"  # an empty one has no keys to compare
            given = list(map(str.lower, inputs))
            if "window/start" not in given and any(key.startswith("outputs/") for key in given):
                inputs["window/start"] = "after the start-up"
        return {key: text for key, text in inputs.items() if not key.endswith("/unit")}

    def set_inputs(self) -> Fingerprint:
        return self.workspace.settings_inputs("shape", "parameters")

    def set_changes(self, inputs: Fingerprint) -> list[str]:
        """In what a set's designs are not such as the settings now ask for."""
        return [key for key in self.settings_changes(inputs) if not BOUNDS.fullmatch(key)]

    def binding_changes(self, inputs: Fingerprint) -> list[str]:
        """In what a set's runs can no longer be learnt from."""
        return list(filter(BINDING.fullmatch, self.settings_changes(inputs)))

    def settings_changes(self, inputs: Fingerprint) -> list[str]:
        """A parameter or a shape that came later was, in these designs, as the case has it."""
        known = set(map(_subject, inputs))
        return [key for key in changed(inputs, self.set_inputs()) if _subject(key) in known]

    def solve_changes(self, then: Fingerprint, identity: str = "") -> list[str]:
        """`identity` is that of the run's set."""
        key = (identity, *then.items())
        if key not in self._solve_changes:
            if earlier_formats.is_earlier(then):
                changes = earlier_formats.solve_changes(self.current, then)
                changes += earlier_formats.touched(self.current, identity)
            else:
                changes = self.current.solve_changes(then)
            judged = {key.rpartition(FROM)[2] for key in then}
            changes += [name for name in self.script_changes if name not in judged]
            preparation = self.current.preparation
            if preparation and preparation.fault and preparation.complete:
                changes.append("steps")
            self._solve_changes[key] = sorted(set(changes))
        return self._solve_changes[key]

    def collect_changes(self, then: Fingerprint) -> list[str]:
        """An output or a field that is no longer asked for changes nothing."""
        now = self.collect_inputs
        wanted = set(map(_subject, now))
        changes = [
            key
            for key in changed(then, now)
            if not (key.lower().startswith("outputs/") and _subject(key) not in wanted)
            and not (
                key.lower() == "fields"
                and _words(now.get(key)) <= _words(then.get(key))
                and key in now
            )
        ]
        if changes:
            self.workspace.settings  # noqa: B018 (a misspelt key is an error, and no change)
        return changes

    def run_changes(self, record: RunInputs, identity: str = "") -> list[str]:
        identity = record.set if isinstance(record, RunMarker) else identity
        changes = self.solve_changes(record.solve_inputs, identity)
        if record.converged_at is not None and changes:
            end = self.workspace.control.number("endTime")
            if end is not None and record.converged_at <= end:
                changes = [name for name in changes if SETTING + name != DURATION]
        return changes + self.collect_changes(record.collect_inputs)

    def model_changes(self, model: ModelManifest) -> list[str]:
        """A model repeats the inputs of what it learnt from."""
        if isinstance(model, SurrogateManifest):
            changes = set(self.binding_changes(model.inputs))
            if model.domain.variables:  # which stand for other shapes once any of this changes
                changes.update(filter(_is_of_shape, self.settings_changes(model.inputs)))
            for record in model.records:
                for identity in model.sets.values():
                    changes.update(self.run_changes(record, identity))
            changes.update(self.reference_changes)
        else:  # a generator knows of shapes only
            changes = set(filter(_is_of_shape, self.set_changes(model.inputs)))
        for name, identity in model.sets.items():
            path = self.workspace.folder / "designs" / name / SET_FILE
            if path.is_file() and read_set_manifest(path).identity != identity:
                changes.add(f"set {name}")
        return sorted(changes)


def _subject(key: str) -> str:
    """parameters/NAME or outputs/NAME; else the top key."""
    top, _, rest = key.partition("/")
    named = top.lower() in ("parameters", "outputs")
    rest = re.sub("(?i)/(also|box)/.*", "/key", rest)
    return f"{top.lower()}/{rest.rpartition('/')[0]}" if named else top.lower()


def _is_of_shape(key: str) -> bool:
    return _subject(key) == "shape"


def _words(text: str | None) -> set[str]:
    return set((text or "").split()) | {"(", ")"}
