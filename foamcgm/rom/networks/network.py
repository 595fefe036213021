"""Neural-network regression. Training needs torch; prediction does not."""

from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar, Self

import numpy as np
lazy import torch

from foamcgm.numerics.arrays import Array, Index, offsets_of
from foamcgm.rom.regressor import Inputs, Problem, Traits
lazy from foamcgm.numerics.training import training_device

FEWEST_RUNS_FOR_AUTO = 300


def _is_worth_the_time(problem: Problem) -> bool:
    return problem.runs >= FEWEST_RUNS_FOR_AUTO and not problem.trajectories


@dataclass(frozen=True)
class Network:
    """A ridge regression, and an ensemble of small networks for what it leaves."""

    HIDDEN: ClassVar[tuple[int, ...]] = (48, 48)
    MEMBERS: ClassVar[int] = 4
    EPOCHS: ClassVar[int] = 400
    RATE: ClassVar[float] = 1e-2
    DECAY: ClassVar[float] = 0.3
    SMOOTH: ClassVar[bool] = True  # SiLU and a linear part; else ReLU alone
    TRAITS: ClassVar = Traits(auto=_is_worth_the_time, folds=8, paper="nn-paper")

    trend: Array  # (input columns + 1, targets)
    widths: Index
    parameters: Array  # (members, all weights and biases)
    scale: Array  # (1,), of the networks' outputs
    floor: Array  # (1,): the uncertainty where all members agree

    @classmethod
    def fit(cls, inputs: Inputs, targets: Array) -> Self:
        design = _with_ones(inputs.values)
        trend = (
            _ridge(design, targets) if cls.SMOOTH else np.zeros((design.shape[1], targets.shape[1]))
        )
        rest = targets - design @ trend
        scale = np.sqrt(np.mean(np.sum(rest**2, axis=1))) or 1.0
        widths = np.array([inputs.values.shape[1], *cls.HIDDEN, targets.shape[1]])
        parameters = cls._train(inputs.values, rest / scale, widths)
        model = cls(trend, widths, parameters, np.array([scale]), np.zeros(1))
        floor = max(float(model.spread(inputs.values).mean()), 0.05 * scale)
        return cls(trend, widths, parameters, np.array([scale]), np.array([floor]))

    def predict(self, values: Array) -> Array:
        return _with_ones(values) @ self.trend + self._members(values).mean(axis=0)

    def spread(self, values: Array) -> Array:
        return np.sqrt(self._members(values).var(axis=0).sum(axis=1) + self.floor**2)

    def _members(self, values: Array) -> Array:
        """(members, designs, targets)"""
        shapes = [(a + 1, b) for a, b in pairwise(self.widths)]
        ends = offsets_of(np.prod(shapes, axis=1))
        signal = values[None]
        for index, shape in enumerate(shapes):
            layer = self.parameters[:, ends[index] : ends[index + 1]].reshape(-1, *shape)
            signal = signal @ layer[:, :-1] + layer[:, -1:]
            if index < len(shapes) - 1:
                signal = signal * ((1 + np.tanh(signal / 2)) / 2 if self.SMOOTH else signal > 0)
        return signal * self.scale

    @classmethod
    def _train(cls, values: Array, targets: Array, widths: Index) -> Array:
        with training_device(max(cls.HIDDEN)) as device:
            return cls._descend(values, targets, widths, device)

    @classmethod
    def _descend(cls, values: Array, targets: Array, widths: Index, device: str) -> Array:
        layers = [
            (2 * torch.rand(cls.MEMBERS, a + 1, b) - 1) / max(a, 1) ** 0.5
            for a, b in pairwise(widths.tolist())
        ]
        layers = [layer.to(device).requires_grad_() for layer in layers]
        x, y = (torch.tensor(a, dtype=torch.float32, device=device) for a in (values, targets))
        optimiser = torch.optim.AdamW(layers, cls.RATE, weight_decay=cls.DECAY, fused=True)
        activation = torch.nn.functional.silu if cls.SMOOTH else torch.relu
        for epoch in range(cls.EPOCHS):
            if cls.SMOOTH:
                optimiser.param_groups[0]["lr"] = cls.RATE * min(1, 2 - 2 * epoch / cls.EPOCHS)
            signal = x.expand(cls.MEMBERS, -1, -1)
            for layer in layers:
                signal = torch.baddbmm(layer[:, -1:], signal, layer[:, :-1])
                signal = signal if layer is layers[-1] else activation(signal)
            optimiser.zero_grad()
            ((signal - y) ** 2).sum(dim=2).mean(dim=1).sum().backward()  # type: ignore[no-untyped-call]
            optimiser.step()
        return torch.cat([layer.detach().flatten(1) for layer in layers], dim=1).cpu().numpy()


class PaperNetwork(Network):
    """Table 7 of "Generative Models for the Deformation of Industrial Shapes with Linear
    Geometric Constraints"."""

    HIDDEN = (2000, 2000)
    MEMBERS = 1
    EPOCHS = 1000
    RATE = 1e-3
    DECAY = 0.01
    SMOOTH = False
    TRAITS: ClassVar = Traits(folds=4)


def _with_ones(values: Array) -> Array:
    return np.column_stack([values, np.ones(len(values))])


def _ridge(design: Array, targets: Array) -> Array:
    """With the penalty that has the least leave-one-out error."""
    left, strengths, right = np.linalg.svd(design, full_matrices=False)
    projected = left.T @ targets

    def left_out_error(penalty: float) -> float:
        kept = strengths**2 / (strengths**2 + penalty)
        leverage = left**2 @ kept
        return float(np.sum(((targets - (left * kept) @ projected) / (1 - leverage)[:, None]) ** 2))

    penalty = min(strengths[0] ** 2 * np.logspace(-9, 1, 21), key=left_out_error)
    return (right.T * (strengths / (strengths**2 + penalty))) @ projected
