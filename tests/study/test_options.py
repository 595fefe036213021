import inspect
from dataclasses import fields

import pytest

from foamcgm.cli import main
from foamcgm.study import Study
from foamcgm.study.options import FitOptions, RunOptions
from foamcgm.study.runners.run import _as_words


@pytest.mark.parametrize("name", main.commands)
def test_a_command_and_its_method_have_the_same_options_and_defaults(name):
    method = getattr(Study(), {"import": "import_runs"}.get(name, name))
    declared = inspect.signature(method).parameters
    required = {
        "train": ["pca"],
        "compare": ["a", "b"],
        "import": ["."],
        "export": ["--to", "a.stl"],
    }.get(name, [])
    parsed = main.commands[name].make_context(name, list(required)).params
    assert parsed.keys() - {"case", "as_json"} == declared.keys()
    for key, parameter in declared.items():
        if parameter.default is not parameter.empty:
            assert (parsed[key] or None) == (parameter.default or None), key


def test_a_detached_run_is_given_every_option():
    flags = {f.name: True for f in fields(RunOptions) if f.default is False} | {
        "collect_only": False
    }
    options = RunOptions(jobs=3, runner="slurm", only=[1, "4-5"], **flags)
    parsed = main.commands["run"].make_context("run", _as_words(options)).params
    assert RunOptions(**{f.name: parsed[f.name] for f in fields(RunOptions)}) == options


def test_options_are_keywords_and_one_name_needs_no_list():
    assert FitOptions("train", test="test") == FitOptions(on=["train"], test=("test",))
    assert FitOptions(use_stale=None, test=None) == FitOptions()
    with pytest.raises(TypeError, match="positional"):
        Study().fit("train", "test")
    with pytest.raises(TypeError, match="'metod'"):
        Study().fit(metod="gpr")
