"""The networks' parts, in torch."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from foamcgm.generative.expansion import Expansion
from foamcgm.generative.generator import Layers
from foamcgm.numerics.arrays import Array

NEWTON_STEPS = 2
DAMPING = 1e-4  # keeps steps short where equations repeat each other


@dataclass(frozen=True)
class Preset:
    width: int
    depth: int
    rate: float
    paper: bool  # batch normalisation, ReLU, dropout, a constant rate and no shortcut


DEFAULT, PAPER = Preset(96, 2, 5e-3, paper=False), Preset(500, 6, 1e-3, paper=True)


class Perceptron(nn.Module):
    """Ours adds a linear shortcut that starts as `linear` (inputs, outputs), if that is given."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        preset: Preset,
        linear: Array | None = None,
        dropout: float = 0.1,
    ) -> None:
        super().__init__()
        parts: list[nn.Module] = []
        for size in [inputs] + [preset.width] * (preset.depth - 1):
            parts.append(nn.Linear(size, preset.width))
            if preset.paper:
                parts += [nn.BatchNorm1d(preset.width), nn.ReLU(), nn.Dropout(dropout)]
            else:
                parts.append(nn.SiLU())
        last = nn.Linear(preset.width, outputs)
        self.body, self.shortcut = nn.Sequential(*parts, last), None
        if linear is not None and not preset.paper:
            self.shortcut = nn.Parameter(torch.tensor(linear, dtype=torch.float32))
            last.weight.data *= 0.1
            last.bias.data *= 0

    def forward(self, values: Tensor) -> Tensor:
        result = self.body(values)
        return result if self.shortcut is None else torch.addmm(result, values, self.shortcut)

    def exported(self) -> tuple[Layers, Array]:
        """The layers with their batch normalisation folded in, and the shortcut."""
        layers: Layers = []
        for part in self.body:
            if isinstance(part, nn.Linear):
                layers.append((as_array(part.weight).T, as_array(part.bias)))
            elif isinstance(part, nn.BatchNorm1d):
                state = {name: as_array(value) for name, value in part.state_dict().items()}
                gain = state["weight"] / np.sqrt(state["running_var"] + part.eps)
                weights, biases = layers[-1]
                layers[-1] = weights * gain, (biases - state["running_mean"]) * gain + state["bias"]
        if self.shortcut is None:
            return layers, np.zeros((len(layers[0][0]), len(layers[-1][1])))
        return layers, as_array(self.shortcut)


class ConstraintLayer(nn.Module):
    """Gauss-Newton steps onto the constraints (cGM, Eq. 26). Gradients pass only along them."""

    allowed: Tensor
    values: Tensor
    slopes: Tensor
    curvatures: Tensor

    def __init__(self, constraints: Expansion) -> None:
        super().__init__()
        for name, array in vars(constraints).items():
            self.register_buffer(name, torch.tensor(array, dtype=torch.float32), persistent=False)

    def forward(self, scores: Tensor) -> Tensor:
        scores = scores @ self.allowed
        if not len(self.values):
            return scores
        point = scores.detach()
        damping = DAMPING * torch.eye(len(self.values), device=scores.device)
        for _ in range(NEWTON_STEPS):
            bend = torch.tensordot(point, self.curvatures, dims=([1], [2]))
            residuals = self.values + ((self.slopes + bend / 2) * point[:, None]).sum(dim=2)
            normals = self.slopes + bend
            gram = normals @ normals.mT + damping
            inverse = normals / gram if len(damping) == 1 else torch.linalg.inv(gram) @ normals
            point = point - (residuals[..., None] * inverse).sum(dim=1)
        nudge = scores - scores.detach()  # zero, but it carries the gradient
        across = (normals * nudge[:, None]).sum(dim=2, keepdim=True)
        return point + nudge - (across * inverse).sum(dim=1)


def as_array(tensor: Tensor) -> Array:
    return tensor.detach().cpu().double().numpy()
