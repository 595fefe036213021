"""The Python interface: one method for each command.

Their imports are lazy, so that `status` and `--help` start at once.
"""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Concatenate

from foamcgm.foam import installation
from foamcgm.study import store
from foamcgm.study.options import (
    FFD,
    NO_SHAPE,
    CleanOptions,
    CompareOptions,
    ConfirmOptions,
    ExploreOptions,
    ExportOptions,
    FitOptions,
    ImportOptions,
    InitOptions,
    MorphOptions,
    OptimizeOptions,
    Options,
    PathLike,
    PredictOptions,
    RefineOptions,
    ReportOptions,
    RunOptions,
    SampleOptions,
    SensitivityOptions,
    TrainOptions,
)
from foamcgm.study.results.confirmation import Confirmations
from foamcgm.study.results.designs import Compared, Exported, Sampled, Trained
from foamcgm.study.results.runs import Detached, Runs
from foamcgm.study.results.search import Optimized, Refined
from foamcgm.study.results.setup import Checked, Initialised, Morphed, SetUp
from foamcgm.study.results.status import Cleaned, Status
from foamcgm.study.results.surrogates import Fitted, Predicted, Sensitivities
from foamcgm.study.results.views import Reported
from foamcgm.study.workspace import Caseless, Progress, Workspace, is_case
lazy from foamcgm.report.live import Server
lazy from foamcgm.study.case.bodies import Body
lazy from foamcgm.study.confirmation.confirm import confirm, optimize_and_confirm
lazy from foamcgm.study.designs.generator import ShapeGenerator, load_generator
lazy from foamcgm.study.designs.sample import sample
lazy from foamcgm.study.designs.sets import DesignSet
lazy from foamcgm.study.designs.train import train
lazy from foamcgm.study.ledger.clean import clean
lazy from foamcgm.study.ledger.status import status
lazy from foamcgm.study.runners.run import detach, run
lazy from foamcgm.study.runs.catching_up import catch_up, restore_runs
lazy from foamcgm.study.runs.compare import compare
lazy from foamcgm.study.runs.import_runs import import_runs
lazy from foamcgm.study.runs.morph import morph
lazy from foamcgm.study.search.export import export
lazy from foamcgm.study.search.refine import refine
lazy from foamcgm.study.setup.check import check
lazy from foamcgm.study.setup.init import init
lazy from foamcgm.study.setup.templates import create
lazy from foamcgm.study.surrogates.fit import fit
lazy from foamcgm.study.surrogates.model import Model, open_model
lazy from foamcgm.study.surrogates.predict import predict
lazy from foamcgm.study.surrogates.sensitivity import sensitivity
lazy from foamcgm.study.views.explore import explore
lazy from foamcgm.study.views.report import report


def takes[**P, Given: Options, Returned](
    kind: Callable[P, Given],
) -> Callable[[Callable[[Study, Given], Returned]], Callable[Concatenate[Study, P], Returned]]:
    """Gives a method the arguments of a class of options, and hands it those options whole."""

    def decorate(
        method: Callable[[Study, Given], Returned],
    ) -> Callable[Concatenate[Study, P], Returned]:
        @functools.wraps(method)
        def called(study: Study, /, *arguments: P.args, **keywords: P.kwargs) -> Returned:
            return method(study, kind(*arguments, **keywords))

        # For help() and the CLI. The method's own annotations would set off their lazy imports.
        own = inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD)
        vars(called)["__signature__"] = inspect.Signature(
            [own, *inspect.signature(kind).parameters.values()]
        )
        return called

    return decorate


class Study:
    """The study of one OpenFOAM case. Every call reads the case and its settings afresh.

    `progress` is called with a label, the work done, the work there is, and a remark.
    """

    def __init__(self, case: PathLike = ".", progress: Progress | None = None) -> None:
        self.case = Path(case).resolve()
        self._progress: Progress = progress or (lambda *_: None)

    def _workspace(self) -> Workspace:
        """With the runs that an undone edit has made current again."""
        workspace = Workspace(self.case, self._progress)
        if (workspace.folder / "earlier").is_dir():
            restore_runs(workspace)
        return workspace

    def _caught_up(self) -> Workspace:
        """For a command that judges runs: with the case's scripts watched again, if need be."""
        workspace = self._workspace()
        catch_up(workspace)
        return workspace

    def _anywhere(self, surfaces: PathLike | None = None) -> Workspace:
        """A study of surface files needs no case."""
        if not is_case(self.case) and (surfaces or (self.case / store.FOLDER).is_dir()):
            return Caseless(self.case, self._progress)
        return self._workspace()

    def setup(self) -> SetUp:
        """Find OpenFOAM, or install one for this user."""
        found = installation.find()
        if found is None:
            label = f"Installing OpenFOAM (250 MB) in {installation.managed_prefix()}"
            self._progress(label, 0, 0, "")
            found = installation.install()
        return SetUp(found.version(), found.project, found.programs, found.managed)

    @takes(InitOptions)
    def init(self, options: InitOptions) -> Initialised:
        """Write settings for the case that is here, or create a case from a template."""
        if options.template is None:
            return init(self._workspace(), options)
        return create(self.case, options)

    def check(self) -> Checked:
        """Try the largest morphs on the mesh, and prove that runs solve the case as it is."""
        return check(self._caught_up())

    @takes(SampleOptions)
    def sample(self, options: SampleOptions) -> Sampled:
        """Make a set of designs. `origin` is ffd, none, or the name of a trained generator."""
        needs_case = options.origin in (FFD, NO_SHAPE) and not options.surfaces
        workspace = self._workspace() if needs_case else self._anywhere(options.surfaces)
        return sample(workspace, options)

    @takes(TrainOptions)
    def train(self, options: TrainOptions) -> Trained:
        """Train a generator of shapes on some sets, or on a folder of surfaces."""
        return train(self._anywhere(options.surfaces), options)

    def generator(self, name: str | None = None) -> ShapeGenerator[Body]:
        """A trained generator, to encode, decode and interpolate with: by default, the latest."""
        return load_generator(self._anywhere(), name)

    @takes(CompareOptions)
    def compare(self, options: CompareOptions) -> Compared:
        """The Jensen-Shannon distance of each solved output between two sets, with its floor."""
        return compare(self._caught_up(), options)

    @takes(MorphOptions)
    def morph(self, options: MorphOptions) -> Morphed:
        """Morph the case's own mesh to a design such as "train/0007", or restore it."""
        return morph(self._workspace(), options)

    @takes(RunOptions)
    def run(self, options: RunOptions) -> Runs | Detached:
        """Prepare, solve and collect a set: by default, the one made last."""
        start = detach if options.detach else run
        return start(self._caught_up(), options)

    @takes(ImportOptions)
    def import_runs(self, options: ImportOptions) -> Runs:
        """Take solved cases on the same mesh as a set of finished runs."""
        return import_runs(self._caught_up(), options)

    @takes(FitOptions)
    def fit(self, options: FitOptions) -> Fitted:
        """Fit a surrogate to the runs of some sets: by default, all but those to test on."""
        return fit(self._caught_up(), options)

    @takes(PredictOptions)
    def predict(self, options: PredictOptions) -> Predicted:
        """Write predicted cases for a set, or for the designs that `values` make."""
        return predict(self._caught_up(), options)

    @takes(SensitivityOptions)
    def sensitivity(self, options: SensitivityOptions) -> Sensitivities:
        """Find each output's active subspace, and draw its first direction on the surface."""
        return sensitivity(self._caught_up(), options)

    @takes(RefineOptions)
    def refine(self, options: RefineOptions) -> Refined:
        """Run up to n designs where the surrogate is least sure, refitting after each batch."""
        return refine(self._caught_up(), options)

    @takes(OptimizeOptions)
    def optimize(self, options: OptimizeOptions) -> Optimized:
        """Solve up to n candidates, and confirm the best. A limit reads "lift>=0.4"."""
        return optimize_and_confirm(self._caught_up(), options)

    @takes(ConfirmOptions)
    def confirm(self, options: ConfirmOptions) -> Confirmations:
        """Solve an optimum, or a design such as "train/0007", and the original on a second mesh."""
        return confirm(self._caught_up(), options)

    @takes(ExportOptions)
    def export(self, options: ExportOptions) -> Exported:
        """Apply an optimum, or a design such as "train/0007", to a surface file of your own."""
        return export(self._workspace(), options)

    @takes(ReportOptions)
    def report(self, options: ReportOptions) -> Reported:
        """Write the study as one HTML file, its tables as CSV, and on request its pictures."""
        return report(self._anywhere(), options)

    @takes(ExploreOptions)
    def explore(self, options: ExploreOptions) -> Server:
        """Serve the live view on this machine, until the result is closed."""
        return explore(self._workspace(), options)

    def model(self, name: str | None = None, *, use_stale: bool = False) -> Model:
        """A fitted surrogate, to predict with in memory: by default, the one fitted last."""
        return open_model(self._workspace(), name, use_stale)

    def designs(self, name: str) -> DesignSet:
        """A stored set."""
        return DesignSet.load(self._anywhere(), name)

    def status(self) -> Status:
        """What exists, what failed, and what is stale."""
        return status(self._anywhere())

    @takes(CleanOptions)
    def clean(self, options: CleanOptions) -> Cleaned:
        """Remove the folders of collected runs. Snapshots stay, unless `everything` is set."""
        return clean(self._workspace(), options)
