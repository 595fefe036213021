"""The Python interface: one method for each command.

Each method imports what it needs, so that `status` and `--help` start at once.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from foamcgm.errors import FoamcgmError
from foamcgm.study import results, store
from foamcgm.study.store.allowance import within_memory
from foamcgm.study.workspace import Caseless, Progress, Workspace, is_case

if TYPE_CHECKING:
    from foamcgm.report.live import Server
    from foamcgm.study.case.bodies import Body
    from foamcgm.study.designs.examples import Examples
    from foamcgm.study.designs.generator import ShapeGenerator
    from foamcgm.study.designs.sets import DesignSet
    from foamcgm.study.results import search as search_results
    from foamcgm.study.results.generators import Compared, Trained
    from foamcgm.study.results.views import Reported
    from foamcgm.study.surrogates.model import Model

PathLike = str | os.PathLike[str]
Values = Mapping[str, float | Sequence[float]]


class Study:
    """The study of one OpenFOAM case. Every call reads the case and its settings afresh.

    `progress` is called with a label, the work done, the work there is, and a remark.
    """

    def __init__(self, case: PathLike = ".", progress: Progress | None = None) -> None:
        self.case = Path(case).resolve()
        self._progress: Progress = progress or (lambda *_: None)

    def _workspace(self) -> Workspace:
        return Workspace(self.case, self._progress)

    def _anywhere(self, surfaces: PathLike | None = None) -> Workspace:
        """A study of surface files needs no case."""
        if not is_case(self.case) and (surfaces or (self.case / store.FOLDER).is_dir()):
            return Caseless(self.case, self._progress)
        return self._workspace()

    def setup(self) -> results.SetUp:
        """Find OpenFOAM, or install one for this user."""
        from foamcgm.foam import installation

        found = installation.find()
        if found is None:
            label = f"Installing OpenFOAM (250 MB) in {installation.managed_prefix()}"
            self._progress(label, 0, 0, "")
            found = installation.install()
        return results.SetUp(found.version(), found.project, found.programs, found.managed)

    def init(
        self,
        patches: Sequence[str] = (),
        *,
        template: str | None = None,
        size: str = "small",
        surface: PathLike | None = None,
    ) -> results.Initialised:
        """Write settings for the case that is here, or create a case from a template."""
        if template is None:
            from foamcgm.study.setup.init import attach

            if surface or size != "small":
                raise FoamcgmError("--size and --surface go with --template.")
            return attach(self._workspace(), _names(patches))
        from foamcgm.study.setup.templates import create

        if patches:
            raise FoamcgmError("a template has its own patches. Leave out --patch.")
        return create(self.case, template, size, Path(surface) if surface else None)

    def check(self) -> results.Checked:
        """Try the largest morphs on the mesh, and one step of the solver."""
        from foamcgm.study.setup.check import check

        return check(self._workspace())

    def sample(
        self,
        n: int | None = None,
        *,
        name: str = "train",
        seed: int = 0,
        origin: str = "ffd",
        values: Values | None = None,
        table: PathLike | None = None,
        export: str | None = None,
        overwrite: bool = False,
        surfaces: PathLike | None = None,
        reference: PathLike | None = None,
        preserve: Sequence[str] = (),
    ) -> results.Sampled:
        """Make a set of designs. `origin` is ffd, none, or the name of a trained generator."""
        from foamcgm.study.designs.sample import sample

        needs_case = origin in ("ffd", "none") and not surfaces
        workspace = self._workspace() if needs_case else self._anywhere(surfaces)
        given = surfaces or reference or preserve
        gather = _gatherer(workspace, (), surfaces, reference, preserve) if given else None
        rows = Path(table) if table else None
        return sample(
            workspace, n, name, seed, origin, values or {}, rows, export, overwrite, gather
        )

    def train(
        self,
        kind: str,
        on: Sequence[str] = (),
        *,
        surfaces: PathLike | None = None,
        reference: PathLike | None = None,
        preserve: Sequence[str] = (),
        name: str | None = None,
        latent: int | None = None,
        epochs: int | None = None,
        seed: int = 0,
        preset: str = "default",
    ) -> "Trained":
        """Train a generator of shapes on some sets, or on a folder of surfaces."""
        from foamcgm.study.designs.train import TrainOptions, train

        workspace = self._anywhere(surfaces)
        options = TrainOptions(kind.lower(), latent, seed, _is_paper(preset), epochs)
        gather = _gatherer(workspace, on, surfaces, reference, preserve)
        return train(workspace, name or options.kind, options, gather)

    def generator(self, name: str | None = None) -> "ShapeGenerator[Body]":
        """A trained generator, to encode, decode and interpolate with: by default, the latest."""
        from foamcgm.study.designs.generator import load_generator

        return load_generator(self._anywhere(), name)

    def compare(self, first: str, second: str, *, use_stale: bool = False) -> "Compared":
        """The Jensen-Shannon distance of each solved output between two sets, with its floor."""
        from foamcgm.study.runs.compare import compare

        return compare(self._workspace(), first, second, use_stale)

    def morph(
        self, design: str | None = None, *, restore: bool = False, use_stale: bool = False
    ) -> results.Morphed:
        """Morph the case's own mesh to a design such as "train/0007", or restore it."""
        from foamcgm.study.runs import morph as in_place

        if restore == (design is not None):
            raise FoamcgmError("name a design, such as train/0007, or pass --restore.")
        if design is None:
            return in_place.restore(self._workspace())
        return in_place.morph(self._workspace(), design, use_stale)

    def run(
        self,
        name: str | None = None,
        *,
        jobs: int = 1,
        runner: str = "local",
        only: Sequence[str | int] = (),
        prepare_only: bool = False,
        collect_only: bool = False,
        retry_failed: bool = False,
        redo_stale: bool = False,
        use_stale: bool = False,
        from_prediction: bool = False,
        detach: bool = False,
    ) -> results.Runs | results.Detached:
        """Prepare, solve and collect a set: by default, the one made last."""
        from foamcgm.study.runners import run as running
        from foamcgm.study.runs.campaign import Options

        options = Options(
            prepare_only, collect_only, retry_failed, redo_stale, use_stale, from_prediction
        )
        start = running.detach if detach else running.run
        return start(self._workspace(), name, jobs, runner, _names(only), options)

    def import_runs(
        self, cases: Sequence[PathLike], *, name: str = "imported", overwrite: bool = False
    ) -> results.Runs:
        """Take solved cases on the same mesh as a set of finished runs."""
        from foamcgm.study.runs.import_runs import import_runs

        folders = [Path(case).resolve() for case in cases]
        return import_runs(self._workspace(), folders, name, overwrite)

    def fit(
        self,
        on: Sequence[str] = (),
        *,
        test: Sequence[str] = (),
        name: str = "surrogate",
        method: str = "auto",
        rank: int | None = None,
        inputs: str = "shape",
        preset: str = "default",
        use_stale: bool = False,
        memory: float | None = None,
    ) -> results.Fitted:
        """Fit a surrogate to the runs of some sets: by default, all but those to test on."""
        from foamcgm.study.surrogates.fit import FitOptions, fit

        options = FitOptions(name, method, rank, inputs, _is_paper(preset), use_stale)
        with within_memory(memory):
            return fit(self._workspace(), _names(on), _names(test), options)

    def predict(
        self,
        name: str | None = None,
        *,
        model: str | None = None,
        values: Values | None = None,
        only: Sequence[str | int] = (),
        times: str | Sequence[float] | None = None,
        outputs_only: bool = False,
        extrapolate: bool = False,
        use_stale: bool = False,
        memory: float | None = None,
    ) -> results.Predicted:
        """Write predicted cases for a set, or for the designs that `values` make."""
        from foamcgm.study.designs.sample import set_to_predict
        from foamcgm.study.surrogates.predict import predict

        workspace, surrogate = self._workspace(), self.model(model, use_stale=use_stale)
        chosen = set_to_predict(workspace, name, values or {}, use_stale)
        with within_memory(memory):
            return predict(
                workspace, surrogate, chosen, _names(only), extrapolate, outputs_only, times
            )

    def sensitivity(
        self, outputs: Sequence[str] = (), *, model: str | None = None, use_stale: bool = False
    ) -> results.Sensitivities:
        """Find each output's active subspace, and draw its first direction on the surface."""
        from foamcgm.study.surrogates.sensitivity import sensitivity

        return sensitivity(
            self._workspace(), self.model(model, use_stale=use_stale), _names(outputs)
        )

    def refine(
        self,
        n: int = 8,
        *,
        batch: int | None = None,
        target: float | None = None,
        quantities: Sequence[str] = (),
        origin: str = "ffd",
        model: str | None = None,
        seed: int = 0,
        jobs: int = 1,
        runner: str = "local",
    ) -> "search_results.Refined":
        """Run up to n designs where the surrogate is least sure, refitting after each batch."""
        from foamcgm.study.search.refine import refine
        from foamcgm.study.search.rounds import Plan

        plan = Plan(n, batch, origin, model, seed, jobs, runner)
        return refine(self._workspace(), plan, target, _names(quantities))

    def optimize(
        self,
        *,
        minimize: Sequence[str] = (),
        maximize: Sequence[str] = (),
        limits: Sequence[str] = (),
        values: Mapping[str, float] | None = None,
        vary: Sequence[str] = (),
        n: int = 12,
        batch: int | None = None,
        name: str = "optimum",
        origin: str = "ffd",
        model: str | None = None,
        seed: int = 0,
        jobs: int = 1,
        runner: str = "local",
    ) -> "search_results.Optimized":
        """Search on the surrogate, and confirm with up to n runs. A limit reads "lift>=0.4"."""
        from foamcgm.study.search.goal import Goal
        from foamcgm.study.search.optimize import optimize
        from foamcgm.study.search.rounds import Plan

        goal = Goal.parse(
            _names(minimize), _names(maximize), _names(limits), values or {}, _names(vary)
        )
        plan = Plan(n, batch, origin, model, seed, jobs, runner)
        return optimize(self._workspace(), plan, goal, name)

    def report(self, *, model: str | None = None, png: bool = False) -> "Reported":
        """Write the study as one HTML file, its tables as CSV, and on request its pictures."""
        from foamcgm.study.views.report import report

        return report(self._anywhere(), model, png)

    def explore(
        self, *, model: str | None = None, origin: str | None = None, port: int = 0
    ) -> "Server":
        """Serve the live view on this machine, until the result is closed."""
        from foamcgm.report.live import Server
        from foamcgm.study.views.explore import Explorer

        return Server(Explorer(self._workspace(), model, origin), port)

    def model(self, name: str | None = None, *, use_stale: bool = False) -> "Model":
        """A fitted surrogate, to predict with in memory: by default, the one fitted last."""
        from foamcgm.study.ledger.models import find_surrogate
        from foamcgm.study.surrogates.model import Model

        return Model.load(find_surrogate(self._workspace(), name, use_stale))

    def designs(self, name: str) -> "DesignSet":
        """A stored set."""
        from foamcgm.study.designs.sets import DesignSet

        return DesignSet.load(self._anywhere(), name)

    def status(self) -> results.Status:
        """What exists, what failed, and what is stale."""
        from foamcgm.study.ledger.status import status

        return status(self._anywhere())

    def clean(
        self, sets: Sequence[str] = (), *, failed: bool = False, everything: bool = False
    ) -> results.Cleaned:
        """Remove the folders of collected runs. Snapshots stay, unless `everything` is set."""
        from foamcgm.study.ledger.clean import clean

        return clean(self._workspace(), _names(sets), failed, everything)


def _names(names: Sequence[str | int]) -> list[str]:
    """One name may be given without a list around it."""
    return [names] if isinstance(names, str) else list(map(str, names))


def _gatherer(
    workspace: Workspace,
    on: Sequence[str],
    surfaces: PathLike | None,
    reference: PathLike | None,
    preserve: Sequence[str],
) -> Callable[[], "Examples"]:
    """Reading shapes takes time, so it waits until the other options have been checked."""
    from foamcgm.study.designs.train import examples_of

    folder, file = (Path(path) if path else None for path in (surfaces, reference))
    return lambda: examples_of(workspace, _names(on), folder, file, _names(preserve))


def _is_paper(preset: str) -> bool:
    if preset not in ("default", "paper"):
        raise FoamcgmError(f"no preset '{preset}'. Choose default or paper.")
    return preset == "paper"
