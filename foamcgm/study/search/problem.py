"""What one optimisation searches: its goal, its shapes and its free parameters."""

import math

import numpy as np

from foamcgm.numerics.arrays import Array
from foamcgm.study.case.measures import Measures
from foamcgm.study.case.parameters import to_unit
from foamcgm.study.designs.sets import Designs
from foamcgm.study.search.goal import Goal
from foamcgm.study.search.known import KnownRun
from foamcgm.study.search.operating import Operating
from foamcgm.study.search.rounds import Rounds
from foamcgm.study.search.space import Space
from foamcgm.study.settings.outputs import solved_parts

FIRST_STEP = 0.2  # of a parameter's range: as far as a step of one in shape


class DesignProblem:
    def __init__(self, rounds: Rounds, goal: Goal, operating: Operating) -> None:
        self.goal, self.operating, self.settings = goal, operating, rounds.workspace.settings
        self.space = Space(rounds.source) if rounds.source else None
        self.measures = Measures(rounds.reference)
        self.free = list(dict.fromkeys(n for c in goal.conditions for n in operating.free(c)))
        outputs = self.settings.outputs
        # The outputs that the solver must give: by condition, and at any.
        self.solved_at = {
            c: solved_parts(outputs, goal.names_at(c, outputs)) for c in goal.conditions
        }
        self.solved = list(dict.fromkeys(name for own in self.solved_at.values() for name in own))

    def places(self, designs: Designs) -> Array:
        return self.space.places(designs) if self.space else np.empty((designs.count, 0))

    def positions(self, designs: Designs) -> Array:
        """Their places, and their searched parameters in the same unit."""
        declared, values = self.settings.parameters, designs.parameters
        shared = (to_unit(declared[n], values[n]) / FIRST_STEP for n in self.operating.shared)
        return np.column_stack([self.places(designs), *shared])

    def position(self, run: KnownRun) -> Array:
        assert run.place is not None
        return np.append(run.place, [run.fractions[n] / FIRST_STEP for n in self.operating.shared])

    def distance(self, first: KnownRun, second: KnownRun) -> float:
        return math.dist(self.position(first), self.position(second))
