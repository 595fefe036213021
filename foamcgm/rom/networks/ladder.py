"""Trains the mNVAE's ladder of convolutions. Importing this imports torch.

Each group of coefficients has a network of its own. Signals are (runs, channels, times).
"""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.parametrizations import spectral_norm

from foamcgm.numerics.arrays import Array
from foamcgm.numerics.training import training_device
from foamcgm.rom.networks.hyperparameters import GROUP, Hyperparameters

RUNG = 2  # latent channels at each level below the top
START_LOG_DEVIATION = -7.0
ANNEALING = (0.3, 0.8)  # the shares of the training between which the KL weight rises
MOST_PLAIN_LEVELS = 2
WHITENING_FLOOR = 1e-4  # of the codes' total variance


class Level(nn.Module):
    """A block up, a block down, and the latent variables on the rung between them.

    Prior and posterior factorise as in POD-mNVAE, Eq. 8 and 9, with inference running top-down.
    """

    def __init__(self, below: int, width: int, stride: int, settings: Hyperparameters) -> None:
        super().__init__()
        up = spectral_norm(nn.Conv1d(below, width, stride + 2, stride, padding=1))
        self.back = nn.ConvTranspose1d(width, below, stride + 2, stride, padding=1)
        spectral_norm(self.back)
        self.up, self.down = (
            nn.Sequential(nn.LeakyReLU(settings.slope), nn.Dropout(rate), convolution)
            for rate, convolution in zip(settings.dropout, (up, self.back), strict=True)
        )
        self.prior, self.posterior = (nn.Conv1d(width, 2 * RUNG, 1) for _ in range(2))
        self.merge = nn.Conv1d(RUNG, width, 1)
        for weights in (*self.posterior.parameters(), *self.merge.parameters()):
            nn.init.zeros_(weights)

    def open_up(self) -> None:
        """Orthogonal weights and no biases: from a random start, a deep ladder passes no signal."""
        for convolution in (self.up[-1], self.down[-1]):
            for weights in convolution.parameters():
                (nn.init.orthogonal_ if weights.ndim > 1 else nn.init.zeros_)(weights)

    def forward(self, state: Tensor, seen: Tensor | None) -> tuple[Tensor, Tensor | float]:
        """One step down, and its KL divergence. With nothing seen, the prior's mean is taken."""
        latent, log_deviation = self.prior(state).chunk(2, dim=1)
        divergence: Tensor | float = 0.0
        if seen is not None:
            # The posterior is given as a change of the prior, in the prior's own deviations.
            shift, log_ratio = self.posterior(state + seen).chunk(2, dim=1)
            deviation = (log_deviation + START_LOG_DEVIATION).clamp(max=2).exp()
            latent = latent + deviation * _draw(shift, log_ratio)
            divergence = _divergence(shift, log_ratio)
        return self.down(state + self.merge(latent)), divergence


class Ladder(nn.Module):
    def __init__(self, length: int, settings: Hyperparameters) -> None:
        super().__init__()
        sizes = zip((GROUP, *settings.filters), settings.filters, settings.strides, strict=False)
        self.levels = [Level(*size, settings) for size in sizes]
        self.registered = nn.ModuleList(self.levels)
        self.top_shape = settings.filters[-1], length // math.prod(settings.strides)
        self.to_code = nn.Linear(math.prod(self.top_shape), 2 * settings.latent)
        self.from_code = nn.Linear(settings.latent, math.prod(self.top_shape))
        for weights in self.from_code.parameters():
            nn.init.zeros_(weights)
        for level in self.levels if len(self.levels) > MOST_PLAIN_LEVELS else ():
            level.open_up()
        self.pole = settings.pole
        self.centre = self.whitening = torch.empty(0)

    def encode(self, signal: Tensor) -> tuple[list[Tensor], Tensor, Tensor]:
        """What each level sees, and the mean and logarithmic deviation of the top code."""
        seen = []
        for level in self.levels:
            signal = level.up(signal)
            seen.append(signal)
        # So long a sum would otherwise move by far more than one weight does in a step.
        top = signal.flatten(1) * (10 / math.sqrt(signal[0].numel()))
        mean, log_deviation = self.to_code(top).chunk(2, dim=1)
        return seen, mean + self.pole, log_deviation + START_LOG_DEVIATION

    def whiten(self, codes: Tensor) -> None:
        """Let the decoder see small differences between runs as clearly as large ones.

        The map is linear, so it changes how fast the network learns and not what it can learn.
        """
        self.centre = codes.mean(dim=0)
        covariance = (codes - self.centre).T @ (codes - self.centre) / len(codes)
        floor = WHITENING_FLOOR * covariance.trace() + 1e-12
        identity = torch.eye(len(covariance), device=codes.device)
        root = torch.linalg.inv(torch.linalg.cholesky(covariance + floor * identity))
        # Directions in which no run differs are dropped: nothing teaches the decoder about them.
        self.whitening = (identity - floor * root.T @ root) @ root.T

    def decode(
        self, code: Tensor, seen: list[Tensor] | None = None
    ) -> tuple[Tensor, Tensor | float]:
        state = self.from_code((code - self.centre) @ self.whitening).view(-1, *self.top_shape)
        total: Tensor | float = 0.0
        for index in reversed(range(len(self.levels))):
            state, divergence = self.levels[index](state, seen[index] if seen else None)
            total = total + divergence
        return state, total

    def decoder_arrays(self) -> list[Array]:
        """From the top down: each layer's weight (in, out, kernel), then its bias (1, out, 1)."""
        dense = self.whitening @ self.from_code.weight.T
        layers = [(dense[..., None], self.from_code.bias - self.centre @ dense)]
        for level in reversed(self.levels):
            for layer, outs in ((level.prior, RUNG), (level.merge, None)):
                assert layer.bias is not None
                layers.append((layer.weight[:outs].transpose(0, 1), layer.bias[:outs]))
            assert level.back.bias is not None
            layers.append((level.back.weight, level.back.bias))
        pairs = ((weight, bias[None, :, None]) for weight, bias in layers)
        return [array.detach().cpu().numpy() for pair in pairs for array in pair]


def train(scaled: Array, ranges: Array, settings: Hyperparameters) -> tuple[Array, list[Array]]:
    """From normalised trajectories (runs, times, modes): the runs' codes, and the decoders."""
    padding = -scaled.shape[1] % math.prod(settings.strides)
    signals = np.pad(scaled, ((0, 0), (0, padding), (0, 0)), mode="edge").transpose(0, 2, 1)
    weights = ranges**2 if settings.by_energy else 1.0 * (ranges > 0)
    codes, decoders = [], []
    with training_device(max(settings.filters)) as device:
        for first in range(0, len(weights), GROUP):
            part = slice(first, first + GROUP)
            data, weight = (
                torch.tensor(np.ascontiguousarray(array), dtype=torch.float32, device=device)
                for array in (signals[:, part], weights[part] / weights[part].sum())
            )
            ladder = Ladder(data.shape[-1], settings).to(device)
            _descend(
                ladder,
                data,
                weight,
                settings,
                settings.epochs_for(weights[part].sum() / weights.sum()),
            )
            with torch.no_grad():
                codes.append(_search(ladder.eval(), data, weight, settings.searches).cpu().numpy())
                decoders.append(ladder.decoder_arrays())
    return np.stack(codes, axis=1), [np.stack(arrays) for arrays in zip(*decoders, strict=True)]


def kl_weight(progress: float) -> float:
    """The share of its final value. Early on, the network is all but a plain autoencoder.

    POD-mNVAE, Eq. 12, with a ramp in place of its jump.
    """
    first, last = ANNEALING
    return max(1e-4, min(1.0, (progress - first) / (last - first)))


def _descend(
    ladder: Ladder, data: Tensor, weight: Tensor, settings: Hyperparameters, epochs: int
) -> None:
    """Minimises the squared error plus each level's KL divergence (POD-mNVAE, Eq. 10 and 11)."""
    optimiser = torch.optim.Adam(ladder.parameters(), settings.rate, betas=(0.9, 0.99), fused=True)
    for epoch in range(epochs):
        progress = epoch / epochs
        schedule = min(20 * progress + 0.01, 1, 2 - 2 * progress)
        optimiser.param_groups[0]["lr"] = settings.rate * schedule
        if progress >= settings.dropout_until:
            for layer in ladder.modules():
                layer.training &= not isinstance(layer, nn.Dropout)
        seen, mean, log_deviation = ladder.encode(data)
        ladder.whiten(mean)
        # A prediction has the top code alone, so every other step must do without the rungs.
        decoded, divergence = ladder.decode(_draw(mean, log_deviation), None if epoch % 2 else seen)
        divergence = divergence + _divergence(mean - settings.pole, log_deviation)
        loss = _error(decoded, data, weight) + settings.beta * kl_weight(progress) * divergence
        optimiser.zero_grad()
        loss.mean().backward()  # type: ignore[no-untyped-call]
        optimiser.step()


def _search(ladder: Ladder, data: Tensor, weight: Tensor, draws: int) -> Tensor:
    """For each run, the code that decodes best: the posterior's mean, or a draw from it.

    POD-mNVAE, Algorithm 2.
    """
    _, mean, log_deviation = ladder.encode(data)
    ladder.whiten(mean)
    best, least = mean, _error(ladder.decode(mean)[0], data, weight)
    for _ in range(draws):
        code = _draw(mean, log_deviation)
        error = _error(ladder.decode(code)[0], data, weight)
        best, least = torch.where((error < least)[:, None], code, best), torch.minimum(error, least)
    return best


def _error(decoded: Tensor, data: Tensor, weight: Tensor) -> Tensor:
    """(runs,)"""
    return (decoded - data).square().mean(dim=2) @ weight


def _draw(mean: Tensor, log_deviation: Tensor) -> Tensor:
    return mean + log_deviation.clamp(max=2).exp() * torch.randn_like(mean)


def _divergence(mean: Tensor, log_deviation: Tensor) -> Tensor:
    """From the standard normal distribution: (runs,)"""
    terms = mean.square() + (2 * log_deviation.clamp(max=2)).exp() - 1 - 2 * log_deviation
    return terms.flatten(1).sum(dim=1) / 2
