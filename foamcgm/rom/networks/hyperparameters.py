"""The sizes and training settings of the mNVAE: ours, and the paper's."""

from dataclasses import dataclass

GROUP = 20  # POD coefficients for each network
FAINTEST = 0.002


@dataclass(frozen=True)
class Hyperparameters:
    filters: tuple[int, ...]  # of the encoder's blocks, bottom up; the decoder mirrors them
    strides: tuple[int, ...]
    latent: int  # the length of the top code
    slope: float  # of the LeakyReLU
    dropout: tuple[float, float]  # in the encoder, and in the decoder
    epochs: int
    rate: float
    beta: float  # the final weight of the KL divergence, that of the squared error being 1
    searches: int  # codes drawn for each run, of which the best is kept
    by_energy: bool  # whether a coefficient's error counts by its size, or all count alike
    # Every entry of the mean of the top code's prior. Away from zero, neighbouring codes are nearly
    # parallel, and slerp does not swing out into codes that the decoder has never seen.
    pole: float
    dropout_until: float  # the share of the training that has dropout

    def epochs_for(self, share: float) -> int:
        """For a group with this share of the weights. A faint one needs less precision."""
        return round(self.epochs * (max(FAINTEST, share) ** 0.25 if self.by_energy else 1))


TUNED = Hyperparameters(
    filters=(32, 32),
    strides=(1, 1),
    latent=16,
    slope=0.8,
    dropout=(0.05, 0.0),
    epochs=600,
    rate=1e-2,
    beta=1e-6,
    searches=30,
    by_energy=True,
    pole=10.0,
    dropout_until=0.3,
)

# Its tables of hyperparameters are not at hand, so the strides, slope, epochs and rate are ours.
PAPER = Hyperparameters(
    filters=(800, 400, 200, 100, 50),
    strides=(1, 2, 1, 2, 1),
    latent=64,
    slope=0.2,
    dropout=(0.2, 0.1),
    epochs=5000,
    rate=1e-3,
    beta=1e-3,
    searches=1000,
    by_energy=False,
    pole=0.0,
    dropout_until=0.8,
)
