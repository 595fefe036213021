"""What each of the four networks minimises. Every decoded shape passes the constraint layer."""

from collections.abc import Callable, Iterable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from foamcgm.generative.generator import Lesson
from foamcgm.generative.modules import ConstraintLayer, Perceptron, Preset

CORRECTION = 0.1  # weighs what the constraint layer has to move, which would otherwise drift
GAMMA, GAIN = 0.7, 1e-3  # of BEGAN's equilibrium

Losses = dict[str, Tensor]
Descend = Callable[[int, Tensor], None]  # takes one step down a loss, with one of the players


class Autoencoder(nn.Module):
    """A last, non-affine batch normalisation gives the codes zero mean and unit variance.

    The loss is that of cGM, Eq. 10, squared.
    """

    heads = 1

    def __init__(self, lesson: Lesson, preset: Preset) -> None:
        super().__init__()
        self.preset, self.latent = preset, lesson.latent
        deviations = np.maximum(lesson.scores.std(axis=0), 1e-3)
        self.size, self.loadings = len(deviations), np.diag(deviations)[: self.latent]
        # The variance of the weakest mode that the codes have room for: the scale of what is lost.
        self.noise = float(deviations[self.latent - 1] ** 2)
        # Our networks start as the principal component analysis, and learn what that misses.
        analysis = np.zeros((self.size, self.heads * self.latent))
        analysis[:, : self.latent] = np.diag(1 / deviations)[:, : self.latent]
        self.encoder = Perceptron(self.size, self.heads * self.latent, preset, analysis)
        self.standardise = nn.BatchNorm1d(self.latent, affine=False)
        self.decoder = Perceptron(self.latent, self.size, preset, self.loadings)
        self.layer = ConstraintLayer(lesson.constraints)

    def players(self) -> list[Iterable[nn.Parameter]]:
        """The parameters of each optimiser."""
        return [[*self.encoder.parameters(), *self.decoder.parameters()]]

    def encode(self, scores: Tensor) -> Tensor:
        return self.standardise(self.encoder(scores)[:, : self.latent])

    def misfit(self, codes: Tensor, scores: Tensor) -> Tensor:
        raw = self.decoder(codes)
        shapes = self.layer(raw)
        return (
            _squared(shapes - scores).mean() + CORRECTION * _squared(raw - shapes.detach()).mean()
        )

    def learn(self, scores: Tensor, descend: Descend) -> Losses:
        misfit = self.misfit(self.encode(scores), scores)
        descend(0, misfit)
        return {"reconstruction": misfit}


class Variational(Autoencoder):
    """Maximises the evidence lower bound (cGM, Eq. 14 to 16).

    The shapes have Gaussian noise of variance `noise / 4`.
    """

    heads = 2

    def learn(self, scores: Tensor, descend: Descend) -> Losses:
        means, logarithms = self.encoder(scores).chunk(2, dim=1)
        means, logarithms = self.standardise(means), (logarithms - 3).clamp(-20, 4)
        misfit = self.misfit(means + torch.randn_like(means) * (logarithms / 2).exp(), scores)
        divergence = (means**2 + logarithms.exp() - logarithms - 1).sum(dim=1).mean() / 2
        descend(0, misfit + self.noise / 2 * divergence)
        return {"reconstruction": misfit, "divergence": divergence}


class Adversarial(Autoencoder):
    """A discriminator tells codes from draws of N(0, I), and the encoder learns to mislead it.

    cGM, Eq. 19, with the discriminator maximising E_prior log D + E_q log(1 - D).
    """

    def __init__(self, lesson: Lesson, preset: Preset) -> None:
        super().__init__(lesson, preset)
        self.critic = Perceptron(self.latent, 1, preset, dropout=0.95)

    def players(self) -> list[Iterable[nn.Parameter]]:
        return [*super().players(), self.critic.parameters()]

    def learn(self, scores: Tensor, descend: Descend) -> Losses:
        codes = self.encode(scores)
        prior, encoded = self._judge(codes.detach())
        critic = softplus(-prior).mean() + softplus(encoded).mean()
        descend(1, critic)
        misfit, caught = self.misfit(codes, scores), softplus(-self._judge(codes)[1]).mean()
        descend(0, misfit + self.noise * caught)
        return {"reconstruction": misfit, "discriminator": critic, "adversarial": caught}

    def _judge(self, codes: Tensor) -> tuple[Tensor, ...]:
        """In one batch, or batch normalisation would hide the difference between the two."""
        return self.critic(torch.cat([torch.randn_like(codes), codes])).chunk(2)


class Equilibrium(Autoencoder):
    """BEGAN (cGM, Eq. 21 to 23): the discriminator is an autoencoder, `decoder` the generator.

    The paper's generator is paid only for shapes that the discriminator rebuilds well, and one
    such shape is enough. Ours must also rebuild the training shapes from their codes.
    """

    balance: Tensor

    def __init__(self, lesson: Lesson, preset: Preset) -> None:
        super().__init__(lesson, preset)
        self.critic = Perceptron(self.latent, self.size, preset, self.loadings)
        self.register_buffer("balance", torch.zeros(()))

    def players(self) -> list[Iterable[nn.Parameter]]:
        return [self.decoder.parameters(), [*self.encoder.parameters(), *self.critic.parameters()]]

    def learn(self, scores: Tensor, descend: Descend) -> Losses:
        with torch.no_grad():
            codes = self.encode(scores)
            rebuilt = self.layer(self.decoder(codes))
        real, fake = self._errors(scores, rebuilt)
        descend(1, real - self.balance * fake)
        drawn = self._errors(scores, self.layer(self.decoder(torch.randn_like(codes))))[1]
        losses = {"discriminator": real, "generator": drawn}
        if self.preset.paper:
            descend(0, drawn)
        else:
            losses["reconstruction"] = self.misfit(codes, scores)
            descend(0, losses["reconstruction"] + self.noise * drawn)
        self.balance = (self.balance + GAIN * (GAMMA * real - drawn).detach()).clamp(0, 1)
        return losses | {"balance": self.balance}

    def _errors(self, real: Tensor, made: Tensor) -> tuple[Tensor, Tensor]:
        both = torch.cat([real, made])
        errors = (_squared(self.layer(self.critic(self.encode(both))) - both) + 1e-12).sqrt()
        return errors[: len(real)].mean(), errors[len(real) :].mean()


def _squared(differences: Tensor) -> Tensor:
    return differences.square().sum(dim=1)


OBJECTIVES = {"ae": Autoencoder, "vae": Variational, "aae": Adversarial, "began": Equilibrium}
