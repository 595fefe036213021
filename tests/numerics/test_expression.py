import math

import numpy as np
import pytest

from foamcgm.errors import FoamcgmError
from foamcgm.numerics.expression import Expression


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("a + 0.1*abs(-b)", 2.3),
        ("-a^2 + 1/2", -3.5),
        ("max(a, b, 1) - min(a, b) + mean(a, b) + sum(a, b)", 8.5),
        ("sin(degToRad(30))*cruise.a + cos(pi)", 2.5),
        ("9**9**9**9", math.inf),
        ("a/0", math.inf),
    ],
)
def test_arithmetic(text, value):
    assert Expression.parse(text)({"a": 2, "b": 3, "cruise.a": 7}) == pytest.approx(value)


@pytest.mark.parametrize(
    "text",
    [
        *("__import__('os')", "a.b.c", "a[0]", "'text'", "a if b else c", "lambda: 1", "a < b"),
        *(
            "open(a)",
            "a.b(1)",
            "0,5*a",
            "",
            "abs(a, b)",
            "max()",
            "True",
            "1e999",
            "(" * 300,
            "a+" * 600,
        ),
    ],
)
def test_nothing_else_is_taken(text):
    with pytest.raises(FoamcgmError):
        Expression.parse(text)


def test_deviations_are_those_of_random_draws():
    expression, rng = Expression.parse("lift/drag + lift"), np.random.default_rng(0)
    drawn = expression({"lift": rng.normal(3, 0.03, 40_000), "drag": rng.normal(2, 0.04, 40_000)})
    deviation = expression.deviation({"lift": 3, "drag": 2}, {"lift": 0.03, "drag": 0.04})
    assert deviation == pytest.approx(drawn.std(), rel=0.02)


def test_a_function_of_one_name_ranges_over_the_conditions():
    worst = Expression.parse("max(drag*v) + min(2, v)").spread_over(["a", "b"], ["drag"])
    assert worst({"a.drag": 1, "b.drag": 4, "v": 3}) == 14
