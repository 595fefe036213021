"""Arithmetic that users type. Nothing else in it is ever evaluated."""

import ast
import copy
import functools
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from simpleeval import SimpleEval

from foamcgm.errors import FoamcgmError, suggest
from foamcgm.numerics.arrays import Array

MOST_CHARACTERS = 1000
OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.float_power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}
OF_ONE: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in ("abs", "sqrt", "exp", "log", "sin", "cos", "tan")},
    "atan": np.arctan,
    "degToRad": np.radians,
    "radToDeg": np.degrees,
}
OF_MANY: dict[str, Callable[..., Any]] = {
    "min": lambda *values: functools.reduce(np.minimum, values),
    "max": lambda *values: functools.reduce(np.maximum, values),
    "sum": lambda *values: sum(values),
    "mean": lambda *values: sum(values) / len(values),
}
FUNCTIONS = OF_ONE | OF_MANY


@dataclass(frozen=True)
class Expression:
    """Names may have one dot in them, as in cruise.drag."""

    text: str
    tree: ast.expr = field(repr=False, compare=False)

    @classmethod
    def parse(cls, text: str, names: Collection[str] = ()) -> Self:
        """A text that is one of the names stands for it, whatever its characters."""
        text = " ".join(text.split())
        if text in names:
            return cls(text, ast.Name(text))
        if len(text) > MOST_CHARACTERS:
            raise FoamcgmError(f"an expression has at most {MOST_CHARACTERS} characters.")
        try:
            return cls(text, _checked(ast.parse(text.replace("^", "**"), mode="eval").body))
        except SyntaxError, ValueError, RecursionError, OverflowError:
            raise FoamcgmError(
                f"cannot read '{text[:80]}'. An expression has names, numbers with a decimal "
                f"point, + - * / **, parentheses, and {', '.join(FUNCTIONS)}."
            ) from None

    @classmethod
    def ratio(cls, over: str, under: str) -> Self:
        return cls(f"{over}/{under}", ast.BinOp(ast.Name(over), ast.Div(), ast.Name(under)))

    def minus(self, other: Expression) -> Self:
        tree = ast.BinOp(self.tree, ast.Sub(), other.tree)
        return type(self)(ast.unparse(tree), tree)

    @functools.cached_property
    def names(self) -> list[str]:
        nodes = list(ast.walk(self.tree))
        called = [node.func for node in nodes if isinstance(node, ast.Call)]
        found = (n.id for n in nodes if isinstance(n, ast.Name) and n not in called)
        return list(dict.fromkeys(found))

    def __call__(self, values: Mapping[str, ArrayLike]) -> Array:
        """What has no value, such as 1/0, is not finite."""
        with np.errstate(all="ignore"):
            result = SimpleEval(OPERATORS, FUNCTIONS, dict(values)).eval(self.text, self.tree)
        return np.asarray(result, dtype=float)

    def deviation(
        self, values: Mapping[str, ArrayLike], deviations: Mapping[str, ArrayLike]
    ) -> Array:
        """From independent deviations of its names, each tried on either side."""
        centre = self(values)
        total = np.zeros(centre.shape)
        for name in filter(deviations.__contains__, self.names):
            value, step = np.asarray(values[name]), np.asarray(deviations[name])
            for moved in (value + step, value - step):
                change = self({**values, name: moved}) - centre
                total = total + np.where(np.isfinite(change), change, 0) ** 2 / 2
        return np.sqrt(total)

    def prefixed(self, prefix: str, names: Collection[str]) -> Self:
        """With those names as PREFIX.NAME."""
        tree = _prefixed(self.tree, prefix, names)
        return type(self)(ast.unparse(tree), tree)

    def spread_over(self, prefixes: Sequence[str], names: Collection[str]) -> Self:
        """With max(drag) as max(cruise.drag, climb.drag), for those names. The text stays."""
        tree = copy.deepcopy(self.tree)
        for node in reversed(list(ast.walk(tree))):
            is_of_many = isinstance(node, ast.Call) and ast.unparse(node.func) in OF_MANY
            if is_of_many and isinstance(node, ast.Call) and len(node.args) == 1:
                node.args = [_prefixed(node.args[0], prefix, names) for prefix in prefixes]
        return type(self)(self.text, tree)


def _prefixed(tree: ast.expr, prefix: str, names: Collection[str]) -> ast.expr:
    tree = copy.deepcopy(tree)
    called = [node.func for node in ast.walk(tree) if isinstance(node, ast.Call)]
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and node.id in names and node not in called:
            node.id = f"{prefix}.{node.id}"
    return tree


def _checked(node: ast.expr) -> ast.expr:
    match node:
        case ast.Constant(value=int() | float() as value) if not isinstance(value, bool):
            if math.isfinite(value):
                return ast.Constant(float(value))
        case ast.Name(id=name):
            return ast.Constant(math.pi) if name == "pi" else node
        case ast.Attribute(value=ast.Name(id=first), attr=second):
            return ast.Name(f"{first}.{second}")
        case ast.UnaryOp(op=op) if type(op) in OPERATORS:
            return ast.UnaryOp(op, _checked(node.operand))
        case ast.BinOp(op=op) if type(op) in OPERATORS:
            return ast.BinOp(_checked(node.left), op, _checked(node.right))
        case ast.Call(func=ast.Name(id=name), args=[_, *more], keywords=[]):
            if name not in FUNCTIONS:
                raise FoamcgmError(f"no function '{name}'. {suggest(name, FUNCTIONS)}")
            if name in OF_MANY or not more:
                return ast.Call(node.func, list(map(_checked, node.args)), [])
    raise ValueError
