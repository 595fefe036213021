import os
import shutil

# Tests run side by side, and idle BLAS threads spin.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import pytest
from hypothesis import settings
from support.openfoam import OUTPUTS, SHAPE, SPEED, channel

from foamcgm import Study

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=30)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def solved_original(tmp_path_factory):
    study = Study(channel(tmp_path_factory.mktemp("solved"), SHAPE + SPEED + OUTPUTS))
    study.sample(24, name="train")
    study.sample(6, name="test", seed=1)
    assert study.run("train", jobs=2).ok and study.run("test", jobs=2).ok
    study.fit("train", test="test")
    return study


@pytest.fixture
def solved(solved_original, tmp_path):
    """A channel with a shape and a parameter, two solved sets and a surrogate; free to change."""
    return Study(shutil.copytree(solved_original.case, tmp_path / "case"))
