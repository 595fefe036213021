"""Trains the mNVAE's ladder of convolutions. Importing this imports torch.

Each group of coefficients has a network of its own. They lie side by side as the groups of one
convolution, so one pass trains several. Signals are (runs, groups, channels, times).
"""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from foamcgm.numerics.arrays import Array
from foamcgm.numerics.training import training_device
from foamcgm.rom.recipe import GROUP, Recipe

RUNG = 2  # latent channels at each level below the top
START_LOG_DEVIATION = -4.0
ANNEALING = (0.3, 0.8)  # the shares of the training between which the KL weight rises


class Convolution(nn.Module):
    """Conv1D or its transpose. The weight is (groups, in, out, kernel) in both."""

    def __init__(self, groups: int, ins: int, outs: int, kernel: int = 1, stride: int = 1) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(groups, ins, outs, kernel) / math.sqrt(ins * kernel))
        self.bias = nn.Parameter(torch.zeros(1, groups, outs, 1))
        self.stride = stride

    def matrix(self) -> Tensor:
        return self.weight

    def forward(self, signal: Tensor, transposed: bool = False) -> Tensor:
        weight = self.matrix()
        groups, kernel = len(weight), weight.shape[-1]
        if signal.shape[-1] == 1 or kernel == 1:
            return torch.einsum("gio,rgit->rgot", weight[..., 0], signal) + self.bias
        convolve = functional.conv_transpose1d if transposed else functional.conv1d
        result = convolve(
            signal.flatten(1, 2),
            (weight if transposed else weight.transpose(1, 2)).flatten(0, 1),
            self.bias.flatten(),
            stride=self.stride,
            padding=(kernel - self.stride) // 2,
            groups=groups,
        )
        return result.unflatten(1, (groups, -1))


class Block(Convolution):
    """LeakyReLU, dropout, and a convolution whose weight has a spectral norm of one."""

    direction: Tensor

    def __init__(
        self, groups: int, ins: int, outs: int, stride: int, slope: float, dropout: float
    ) -> None:
        super().__init__(groups, ins, outs, 2 + stride, stride)
        self.slope, self.dropout = slope, dropout
        self.register_buffer("direction", torch.randn(groups, 1, ins))

    def matrix(self) -> Tensor:
        flat = self.weight.flatten(2)
        if self.training:  # one step of the power method for each of the optimiser
            with torch.no_grad():
                self.direction = functional.normalize(self.direction @ flat @ flat.mT, dim=2)
        return self.weight / (self.direction @ flat).norm(dim=2)[..., None, None]

    def forward(self, signal: Tensor, transposed: bool = False) -> Tensor:
        signal = functional.leaky_relu(signal, self.slope)
        return super().forward(functional.dropout(signal, self.dropout, self.training), transposed)


class Level(nn.Module):
    """A block up, a block down, and the latent variables on the rung between them."""

    def __init__(self, groups: int, below: int, width: int, stride: int, recipe: Recipe) -> None:
        super().__init__()
        self.up = Block(groups, below, width, stride, recipe.slope, recipe.dropout[0])
        self.down = Block(groups, width, below, stride, recipe.slope, recipe.dropout[1])
        self.prior = Convolution(groups, width, 2 * RUNG)
        self.posterior = Convolution(groups, width, 2 * RUNG)
        self.merge = Convolution(groups, RUNG, width)
        nn.init.zeros_(self.posterior.weight)
        nn.init.zeros_(self.merge.weight)

    def forward(self, state: Tensor, seen: Tensor | None) -> tuple[Tensor, Tensor | float]:
        """One step down, and its KL divergence. With nothing seen, the prior's mean is taken."""
        latent, log_deviation = self.prior(state).chunk(2, dim=2)
        divergence: Tensor | float = 0.0
        if seen is not None:
            # The posterior is given as a change of the prior, in the prior's own deviations.
            shift, log_ratio = self.posterior(state + seen).chunk(2, dim=2)
            deviation = (log_deviation + START_LOG_DEVIATION).clamp(max=2).exp()
            latent = latent + deviation * _draw(shift, log_ratio)
            divergence = _divergence(shift, log_ratio)
        return self.down(state + self.merge(latent), transposed=True), divergence


class Ladder(nn.Module):
    def __init__(self, groups: int, length: int, recipe: Recipe) -> None:
        super().__init__()
        sizes = zip((GROUP, *recipe.filters), recipe.filters, recipe.strides, strict=False)
        self.levels = [Level(groups, *size, recipe) for size in sizes]
        self.registered = nn.ModuleList(self.levels)
        self.top_shape = recipe.filters[-1], length // math.prod(recipe.strides)
        self.to_code = Convolution(groups, math.prod(self.top_shape), 2 * recipe.latent)
        self.from_code = Convolution(groups, recipe.latent, math.prod(self.top_shape))
        with torch.no_grad():
            self.from_code.weight *= 0.01

    def encode(self, signal: Tensor) -> tuple[list[Tensor], Tensor, Tensor]:
        """What each level sees, and the mean and logarithmic deviation of the top code."""
        seen = []
        for level in self.levels:
            signal = level.up(signal)
            seen.append(signal)
        # So long a sum would otherwise move by far more than one weight does in a step.
        top = signal.flatten(2)[..., None] * (10 / math.sqrt(signal[0, 0].numel()))
        mean, log_deviation = self.to_code(top).chunk(2, dim=2)
        return seen, mean, log_deviation + START_LOG_DEVIATION

    def decode(
        self, code: Tensor, seen: list[Tensor] | None = None
    ) -> tuple[Tensor, Tensor | float]:
        state = self.from_code(code)[..., 0].unflatten(2, self.top_shape)
        total: Tensor | float = 0.0
        for index in reversed(range(len(self.levels))):
            state, divergence = self.levels[index](state, seen[index] if seen else None)
            total = total + divergence
        return state, total

    def decoder_arrays(self) -> list[Tensor]:
        """Weights and biases from the top down, with the groups first."""
        arrays = [self.from_code.weight, self.from_code.bias]
        for level in reversed(self.levels):
            arrays += [level.prior.weight[:, :, :RUNG], level.prior.bias[:, :, :RUNG]]
            arrays += [level.merge.weight, level.merge.bias, level.down.matrix(), level.down.bias]
        return arrays


def train(scaled: Array, ranges: Array, recipe: Recipe) -> tuple[Array, list[Array]]:
    """From normalised trajectories (runs, times, modes): the runs' codes, and the decoder."""
    padding = -scaled.shape[1] % math.prod(recipe.strides)
    scaled = np.pad(scaled, ((0, 0), (0, padding), (0, 0)), mode="edge")
    signals = scaled.transpose(0, 2, 1).reshape(len(scaled), -1, GROUP, scaled.shape[1])
    weights = (ranges**2 if recipe.by_energy else 1.0 * (ranges > 0)).reshape(-1, GROUP, 1)
    weights /= weights.sum(axis=1, keepdims=True)
    codes, decoders = [], []
    with training_device(max(recipe.filters)) as device:
        for first in range(0, len(weights), recipe.together):
            part = slice(first, first + recipe.together)
            data, weight = (
                torch.tensor(array, dtype=torch.float32, device=device)
                for array in (signals[:, part], weights[part])
            )
            ladder = Ladder(len(weight), data.shape[-1], recipe).to(device)
            _descend(ladder, data, weight, recipe)
            with torch.no_grad():
                codes.append(_search(ladder.eval(), data, weight, recipe.searches).cpu().numpy())
                decoders.append([array.detach().cpu().numpy() for array in ladder.decoder_arrays()])
    arrays = [
        np.concatenate(parts, axis=index % 2)
        for index, parts in enumerate(zip(*decoders, strict=True))
    ]
    return np.concatenate(codes, axis=1)[..., 0], arrays


def kl_weight(progress: float) -> float:
    """The share of its final value. Early on, the network is all but a plain autoencoder."""
    first, last = ANNEALING
    return max(1e-4, min(1.0, (progress - first) / (last - first)))


def _descend(ladder: Ladder, data: Tensor, weight: Tensor, recipe: Recipe) -> None:
    optimiser = torch.optim.Adam(ladder.parameters(), recipe.rate, betas=(0.9, 0.99), fused=True)
    for epoch in range(recipe.epochs):
        progress = epoch / recipe.epochs
        optimiser.param_groups[0]["lr"] = recipe.rate * min(
            20 * progress + 0.01, 1, 2 - 2 * progress
        )
        seen, mean, log_deviation = ladder.encode(data)
        # A prediction has the top code alone, so every other step must do without the rungs.
        decoded, divergence = ladder.decode(_draw(mean, log_deviation), None if epoch % 2 else seen)
        divergence = divergence + _divergence(mean, log_deviation)
        loss = _error(decoded, data, weight) + recipe.beta * kl_weight(progress) * divergence
        optimiser.zero_grad()
        loss.mean(dim=0).sum().backward()  # type: ignore[no-untyped-call]
        optimiser.step()


def _search(ladder: Ladder, data: Tensor, weight: Tensor, draws: int) -> Tensor:
    """For each run and group, the code that decodes best: the posterior's mean, or a draw."""
    _, mean, log_deviation = ladder.encode(data)
    best, least = mean, _error(ladder.decode(mean)[0], data, weight)
    for _ in range(draws):
        code = _draw(mean, log_deviation)
        error = _error(ladder.decode(code)[0], data, weight)
        best = torch.where((error < least)[..., None, None], code, best)
        least = torch.minimum(error, least)
    return best


def _error(decoded: Tensor, data: Tensor, weight: Tensor) -> Tensor:
    """(runs, groups)"""
    return ((decoded - data).square().mean(dim=3, keepdim=True) * weight).sum(dim=(2, 3))


def _draw(mean: Tensor, log_deviation: Tensor) -> Tensor:
    return mean + log_deviation.clamp(max=2).exp() * torch.randn_like(mean)


def _divergence(mean: Tensor, log_deviation: Tensor) -> Tensor:
    """From the standard normal distribution: (runs, groups)"""
    terms = mean.square() + (2 * log_deviation.clamp(max=2)).exp() - 1 - 2 * log_deviation
    return terms.sum(dim=(2, 3)) / 2
