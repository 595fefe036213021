"""The nearest shape that meets a set of constraints."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from foamcgm.errors import FoamcgmError, listed
from foamcgm.geometry.constraints import Constraint, Linear
from foamcgm.geometry.limits.inequality import Inequality
from foamcgm.geometry.limits.repair import Repair
from foamcgm.geometry.space import ShapeSpace
from foamcgm.numerics.arrays import Array, Mask

TARGET = 2e-15  # where Gauss-Newton stops
TOLERANCE = 1e-12  # what it must reach
BINDING = 1e-12  # linear equations that the variables change by less are rounding noise
LONGEST_STEP = 2.0  # of any one variable, plus its size: a nearly flat constraint asks for leaps
MOST_STEPS = 40
MOST_ROUNDS = 60
RETREAT = (0.75, 0.5, 0.25)
WITHIN = 1 - 1e-9


class Projector:
    """Moves design variables, by the smallest steps, onto the constraints (cGM, Eq. 7 and 8).

    Linear constraints are solved once. Gauss-Newton steps for the others stay in their null space.
    Inequalities come last, and change nothing in a design that keeps them.
    """

    def __init__(self, space: ShapeSpace, constraints: Mapping[str, Constraint]) -> None:
        self.space, self.constraints = space, dict(constraints)
        self.inequalities = {n: c for n, c in constraints.items() if isinstance(c, Inequality)}
        self._curved = [c for c in constraints.values() if not isinstance(c, Linear | Inequality)]
        self._linear = linear = [c for c in constraints.values() if isinstance(c, Linear)]
        residual, rows = (a[0] for a in self._linearise(linear, np.zeros((1, space.dimensions))))
        left, strength, right = np.linalg.svd(rows, full_matrices=False)
        binding = strength > BINDING * strength.max(initial=0.1)
        self._normals = right[binding]
        self._offsets = -(residual @ left[:, binding]) / strength[binding]

    def without(self, names: Collection[str]) -> Projector:
        return Projector(self.space, {n: c for n, c in self.constraints.items() if n not in names})

    @property
    def freedom(self) -> int:
        """How many variables are left when the constraints have taken theirs."""
        variables = np.random.default_rng(0).uniform(-0.5, 0.5, (1, self.space.dimensions))
        return self.space.dimensions - int(np.linalg.matrix_rank(self.normals(variables)[0], 1e-9))

    def normals(self, variables: Array) -> Array:
        """Rows that span the directions in which the constraints change: (n, rows, variables)."""
        jacobian = self.curved(variables)[1]
        linear = np.broadcast_to(self._normals, (len(variables), *self._normals.shape))
        return np.concatenate([linear, jacobian], axis=1)

    def curved(self, variables: Array) -> tuple[Array, Array]:
        """The residuals (n, equations) that are not linear, and their slopes along the others."""
        residual, jacobian = self._linearise(self._curved, variables)
        return residual, self.along(jacobian)

    def residuals(self, shapes: Array) -> dict[str, Array]:
        """The largest relative residual of each constraint, for shapes (n, functions, 3)."""
        return {
            name: np.abs(constraint(shapes)[0]).max(axis=1, initial=0)
            for name, constraint in self.constraints.items()
        }

    def broken_at_rest(self) -> list[str]:
        """The constraints that the undeformed shape does not meet."""
        residuals = self.residuals(np.zeros((1, self.space.basis.count, 3)))
        return [name for name, residual in residuals.items() if residual[0] > 1e3 * TOLERANCE]

    def __call__(self, variables: Array) -> Array:
        """(designs, variables) -> the same, on the constraints."""
        if self.inequalities:
            return self._repaired(self.without(self.inequalities)(variables), np.inf)
        variables, met = self.attempt(variables)
        if not met.all():
            self.refuse_a_clash(np.inf, "Free more control points, or loosen one.")
        failed = self.space.coefficients(variables[~met][:20])
        for name, residual in self.residuals(failed).items():
            if not np.all(residual <= TOLERANCE):
                raise FoamcgmError(
                    f"the constraint '{name}' cannot be met together with the others and the "
                    f"pins: a relative error of {np.nanmax(residual):.2g} remains. Free more "
                    "control points, lower the amplitude, or drop a constraint."
                )
        return variables

    def within_bounds(self, variables: Array) -> Array:
        """As a call, but every variable ends between -1 and 1."""
        if self.inequalities:
            return self._repaired(self.without(self.inequalities).within_bounds(variables), WITHIN)
        variables = self._nearer_if_need_be(variables)
        for attempt in range(MOST_ROUNDS):
            over = np.abs(variables).max(axis=1) > 1
            if not over.any():
                return variables
            # Clipping to a little less leaves room for the next correction.
            bound = max(0.97 - 0.03 * attempt, 0.5)
            variables[over] = self._nearer_if_need_be(np.clip(variables[over], -bound, bound))
        raise FoamcgmError(
            "the constraints cannot be met with control points that move no more than the "
            "amplitude. Raise the amplitude, or ask for a smaller change."
        )

    def _nearer_if_need_be(self, start: Array) -> Array:
        """Where constraints nearly contradict each other, a smaller move may still meet them."""
        variables, met = self.attempt(start)
        for factor in RETREAT:
            if not met.all():
                lost = ~met
                variables[lost], met[lost] = self.attempt(factor * start[lost])
        return variables if met.all() else self(variables)

    def _repaired(self, start: Array, bound: float) -> Array:
        """Designs that cannot be mended are tried again nearer to one that can."""
        variables, met = self.attempt(start, bound)
        if met.all():
            return variables
        anchor = variables[met][np.linalg.norm(variables[met], axis=1).argsort()[:1]]
        nearest, is_met = self.attempt(0 * start[:1], bound)
        if is_met.all():
            anchor = nearest
        elif not met.any():
            raised = " Raise the amplitude, free" if bound < np.inf else " Free"
            self.refuse_a_clash(bound, f"{raised} more control points, or loosen one.".strip())
        for factor in (*RETREAT, 0.1, 0.02, 0.0):
            if not met.all():
                lost = ~met
                nearer = anchor + factor * (start[lost] - anchor)
                variables[lost], met[lost] = self.attempt(nearer, bound)
        return variables

    def refuse_a_clash(self, bound: float, advice: str) -> None:
        """Names the fewest constraints that the smallest move cannot meet, if there are any."""
        zero = np.zeros((1, self.space.dimensions))
        if self.attempt(zero, bound)[1].all():
            return
        spared: list[str] = []
        for name in self.constraints:
            if not self.without([*spared, name]).attempt(zero, bound)[1].all():
                spared.append(name)
        names = [name for name in self.constraints if name not in spared]
        unmoved = np.zeros((self.space.basis.count, 3))
        misses = [
            f" For '{name}', the undeformed shape {miss}."
            for name in names
            if name in self.inequalities and (miss := self.inequalities[name].shortfall(unmoved))
        ]
        quoted = listed((f"'{name}'" for name in names), len(names))
        which = f"constraints {quoted} cannot be met together"
        if len(names) == 1:
            which = f"constraint {quoted} cannot be met"
        raise FoamcgmError(f"the {which}.{''.join(misses)} {advice}")

    def attempt(self, variables: Array, bound: float = np.inf) -> tuple[Array, Mask]:
        """As a call, but says which designs meet the constraints, and raises nothing.

        The bound on the variables holds only if there are inequalities.
        """
        variables, met = self._onto_equalities(variables)
        if self.inequalities and met.any():
            repair = Repair(self.space, list(self.inequalities.values()), self.curved, self.along)
            variables[met], met[met.copy()] = repair(variables[met], bound)
        return variables, met

    def _onto_equalities(self, variables: Array) -> tuple[Array, Mask]:
        variables = self.along(variables) + self._offsets @ self._normals
        errors = np.zeros(len(variables))
        active = np.arange(len(variables) if self._curved else 0)
        previous = np.full(len(active), np.inf)
        for _ in range(MOST_STEPS):
            if not len(active):
                break
            residual, jacobian = self.curved(variables[active])
            errors[active] = error = np.abs(residual).max(axis=1)
            at_rounding_level = (error < TOLERANCE / 10) & (error > previous / 2)
            going = np.isfinite(error) & (error > TARGET) & ~at_rounding_level
            active, previous = active[going], error[going]
            steps = minimum_norm_step(jacobian[going], residual[going])
            most = LONGEST_STEP + np.abs(variables[active]).max(axis=1, keepdims=True)
            variables[active] -= steps / np.maximum(np.abs(steps / most).max(1, keepdims=True), 1)
        errors[active] = np.abs(self.curved(variables[active])[0]).max(axis=1, initial=0)
        shapes = self.space.coefficients(variables)
        for constraint in self._linear:
            errors = np.maximum(errors, np.abs(constraint(shapes)[0]).max(axis=1, initial=0))
        return variables, errors <= TOLERANCE

    def along(self, vectors: Array) -> Array:
        """The part of vectors (..., variables) that the linear constraints allow."""
        return vectors - np.tensordot(vectors, self._normals.T, axes=1) @ self._normals

    def _linearise(
        self, constraints: Sequence[Constraint], variables: Array
    ) -> tuple[Array, Array]:
        shapes = self.space.coefficients(variables)
        nothing = Linear(np.empty((0, *shapes.shape[1:])))
        residuals, jacobians = zip(*(c(shapes) for c in [nothing, *constraints]), strict=True)
        return np.hstack(residuals), self.space.pull_back(np.concatenate(jacobians, axis=1))


def minimum_norm_step(jacobian: Array, residual: Array) -> Array:
    """The shortest steps with jacobian @ step = residual; redundant equations do no harm.

    jacobian: (designs, equations, variables); residual: (designs, equations).
    """
    if jacobian.shape[1] == 1:
        squared = np.einsum("nev,nev->ne", jacobian, jacobian)
        return jacobian[:, 0] * (residual / np.where(squared > 0, squared, np.inf))
    # Not by the Gram matrix: on a small part of a body, volume, centroid and inertia nearly agree.
    return (np.linalg.pinv(jacobian, rtol=1e-9) @ residual[..., None])[..., 0]
