"""What foamcgm relies on in a regressor. Every installed one passes, and the tutorial's."""

import runpy
from dataclasses import dataclass, is_dataclass, replace
from importlib.metadata import EntryPoint
from pathlib import Path

import numpy as np
import pytest

from foamcgm import plugins
from foamcgm.errors import FoamcgmError
from foamcgm.rom.kernels import Gpr
from foamcgm.rom.learning import Solutions, learn
from foamcgm.rom.methods import methods_for
from foamcgm.rom.networks.mnvae import PaperMnvae
from foamcgm.rom.networks.network import PaperNetwork
from foamcgm.rom.regressor import Inputs, Problem, arrays_of, traits_of
from foamcgm.rom.surrogate import fit_surrogate
from foamcgm.study.store.array_files import load_arrays, save_arrays

EXAMPLE = Path(__file__).parents[2] / "tutorials/plugin/foamcgm_example.py"
Plane = runpy.run_path(EXAMPLE)["Plane"]


@dataclass(frozen=True)
class Nearest:
    """The least that a plug-in has: three methods, and no traits."""

    values: np.ndarray
    targets: np.ndarray

    @classmethod
    def fit(cls, inputs, targets, start=None):
        return cls(inputs.values, targets)

    def predict(self, values):
        return self.targets[np.abs(values - self.values.T).argmin(axis=1)]

    def spread(self, values):
        return np.abs(values - self.values.T).min(axis=1)


OWN = {"plane": Plane, "nearest": Nearest}


@pytest.fixture(params=[*plugins.installed("regressor"), *OWN])
def kind(request, monkeypatch):
    """The papers' networks are narrowed; at their own width they train for hours."""
    narrow = replace(
        PaperMnvae.HYPERPARAMETERS, filters=(40, 20, 20, 20, 10), epochs=300, rate=1e-2, searches=2
    )
    monkeypatch.setattr(PaperMnvae, "HYPERPARAMETERS", narrow)
    monkeypatch.setattr(PaperNetwork, "HIDDEN", (32, 32))
    return OWN.get(request.param) or plugins.load("regressor", request.param)


def truth(kind, values):
    """Odd in the input, so that it is centred."""
    if traits_of(kind).trajectories:
        angles = 2 * np.pi * np.arange(24)[:, None] / 24 + np.arange(2)
        return (2 + values[..., None]) * np.sin(angles)
    return np.hstack([2 * values, 0.3 * np.sin(2 * values)])


def test_a_regressor_keeps_the_contract(kind, tmp_path):
    values, unseen = np.linspace(-1.6, 1.6, 17)[:, None], np.array([[-0.95], [0.25], [1.15]])
    targets, expected = truth(kind, values), truth(kind, unseen)
    for given in (values, targets, unseen):
        given.flags.writeable = False
    fitted = kind.fit(Inputs.of(values), targets)
    predicted, uncertainty = fitted.predict(unseen), fitted.spread(unseen)
    spread = np.linalg.norm(expected - targets.mean(axis=0))
    assert predicted.shape == expected.shape
    assert np.linalg.norm(predicted - expected) < 0.5 * spread
    assert uncertainty.shape == (3,) and np.all((uncertainty >= 0) & np.isfinite(uncertainty))
    np.testing.assert_allclose(fitted.predict(unseen[1:2]), predicted[1:2], atol=1e-5)

    assert is_dataclass(fitted) and all(isinstance(a, np.ndarray) for a in vars(fitted).values())
    save_arrays(arrays_of(fitted), tmp_path / "saved")
    loaded = kind(**load_arrays(tmp_path / "saved"))
    np.testing.assert_allclose(loaded.predict(unseen), predicted, atol=1e-9)
    np.testing.assert_allclose(loaded.spread(unseen), uncertainty, atol=1e-9)

    again = kind.fit(Inputs.of(values[1:-1]), targets[1:-1])
    assert np.linalg.norm(again.predict(unseen) - expected) < 0.5 * spread

    traits = traits_of(kind)
    assert traits.paper in (None, *plugins.installed("regressor"))
    assert traits.stand_in is None or issubclass(traits.stand_in(), kind)


def problem(runs=20, columns=2, unsteady=False, trajectories=False):
    return Problem(runs=runs, columns=columns, unsteady=unsteady, trajectories=trajectories)


IN_TIME = {"unsteady": True, "trajectories": True}


@pytest.mark.parametrize(
    ("method", "asked", "paper", "expected"),
    [
        ("auto", problem(), False, "gpr"),
        ("auto", problem(runs=300), False, "gpr nn"),
        ("auto", problem(runs=300), True, "gpr nn-paper"),
        ("auto", problem(unsteady=True), False, "spline rbf gpr"),
        ("mnvae", problem(unsteady=True), False, "spline rbf gpr"),
        ("auto", problem(columns=1, **IN_TIME), False, "spline phased rbf gpr mnvae"),
        ("auto", problem(runs=300, columns=4, **IN_TIME), False, "spline rbf gpr"),
        ("auto", problem(**IN_TIME), True, "mnvae-paper"),
        ("auto", problem(columns=4, **IN_TIME), True, "spline rbf gpr"),
        ("gpr", problem(**IN_TIME), True, "gpr"),
    ],
)
def test_auto_compares_what_the_manual_says(method, asked, paper, expected):
    assert list(methods_for(method, asked, paper)) == expected.split()


def test_a_plug_in_joins_auto_only_by_its_own_traits():
    class Derived(Gpr):
        pass

    assert [traits_of(kind).auto(problem()) for kind in (Plane, Nearest, Derived)] == [
        True,
        False,
        False,
    ]


def test_a_plug_in_that_does_not_import_stops_only_those_who_ask_for_it(monkeypatch):
    broken = EntryPoint("broken", "no_such_module:Broken", "foamcgm.regressors")
    monkeypatch.setitem(plugins.installed("regressor"), "broken", broken)
    with pytest.warns(UserWarning, match="'broken' does not load"):
        assert list(methods_for("auto", problem())) == ["gpr"]
    with pytest.raises(FoamcgmError, match="no_such_module"):
        methods_for("broken", problem())


class Void(Nearest):
    def predict(self, values):
        return np.nan * super().predict(values)


class Raising(Nearest):
    def predict(self, values):
        raise np.linalg.LinAlgError("singular")


@pytest.mark.parametrize("in_time", [False, True])
def test_a_faulty_method_spoils_no_other_and_is_named(in_time):
    values = np.linspace(-1, 1, 9)[:, None]
    runs = np.sin(values[..., None] + np.arange(12).reshape(6, 2))

    def score(**methods):
        if in_time:
            return learn(Inputs.of(values), Solutions.of(runs), methods).score
        return fit_surrogate(Inputs.of(values), runs.reshape(9, -1), methods).score

    assert score(void=Void, gpr=Gpr) == score(gpr=Gpr)
    with pytest.raises(FoamcgmError, match="void are not finite"):
        score(void=Void)
    with pytest.raises(FoamcgmError, match="'mine' failed: LinAlgError"):
        score(gpr=Gpr, mine=Raising)
