"""Trains a network, in a way that can stop after any epoch and go on to the same result."""

import math
from collections import defaultdict

import numpy as np
import torch

from foamcgm.errors import FoamcgmError
from foamcgm.generative.generator import Arrays, Layers, Lesson
from foamcgm.generative.modules import DEFAULT, PAPER, as_array
from foamcgm.generative.objectives import OBJECTIVES
from foamcgm.numerics.arrays import Array
from foamcgm.numerics.training import training_device

BATCH = 200
STEPS = 600
FEWEST_EPOCHS, PAPER_EPOCHS = 20, 500


class Training:
    def __init__(self, kind: str, lesson: Lesson, device: str) -> None:
        self.preset = PAPER if lesson.paper else DEFAULT
        self.network = OBJECTIVES[kind](lesson, self.preset).to(device)
        self.scores = torch.tensor(lesson.scores, dtype=torch.float32, device=device)
        self.optimisers = [torch.optim.AdamW(own, fused=True) for own in self.network.players()]
        self.batches = math.ceil(len(self.scores) / BATCH)
        usual = PAPER_EPOCHS if lesson.paper else max(STEPS // self.batches, FEWEST_EPOCHS)
        self.epochs = lesson.epochs or usual
        self.history: dict[str, list[float]] = defaultdict(list)

    @property
    def done(self) -> int:
        return max(map(len, self.history.values()), default=0)

    def epoch(self) -> None:
        decay = 1 if self.preset.paper else (1 + math.cos(math.pi * self.done / self.epochs)) / 2
        for optimiser in self.optimisers:
            optimiser.param_groups[0]["lr"] = decay * self.preset.rate
        batches = self.scores[torch.randperm(len(self.scores))].tensor_split(self.batches)
        losses = [self.network.learn(batch, self._descend) for batch in batches]
        for name in losses[0]:
            self.history[name].append(sum(batch[name].item() for batch in losses) / len(losses))
            if not math.isfinite(self.history[name][-1]):
                raise FoamcgmError(f"training diverged in epoch {self.done}. Try another --seed.")

    def state(self) -> Arrays:
        tensors = {f"network/{name}": value for name, value in self.network.state_dict().items()}
        for player, optimiser in enumerate(self.optimisers):
            for number, moments in optimiser.state_dict()["state"].items():
                tensors |= {f"{player}/{number}/{name}": value for name, value in moments.items()}
        history = {f"history/{name}": np.array(values) for name, values in self.history.items()}
        return {name: value.cpu().numpy().copy() for name, value in tensors.items()} | history

    def resume(self, state: Arrays) -> None:
        parts: dict[str, dict[str, torch.Tensor]] = defaultdict(dict)
        for key, array in state.items():
            owner, _, name = key.rpartition("/")
            parts[owner][name] = torch.tensor(array)
        self.network.load_state_dict(parts["network"])
        self.history.update({name: values.tolist() for name, values in parts["history"].items()})
        for player, optimiser in enumerate(self.optimisers):
            saved = optimiser.state_dict()
            saved["state"] = {n: parts[f"{player}/{n}"] for n in saved["param_groups"][0]["params"]}
            optimiser.load_state_dict(saved)

    def _descend(self, player: int, loss: torch.Tensor) -> None:
        optimiser = self.optimisers[player]
        optimiser.zero_grad()
        torch.autograd.backward(loss, inputs=optimiser.param_groups[0]["params"])
        optimiser.step()


def fit(kind: str, lesson: Lesson) -> tuple[Layers, Array, Array, Arrays]:
    """The decoder's layers and shortcut, the training shapes' codes, and the losses."""
    with training_device((PAPER if lesson.paper else DEFAULT).width, lesson.seed) as device:
        training = Training(kind, lesson, device)
        if lesson.resume:
            training.resume(lesson.resume)
        while training.done < training.epochs:
            # A seed for each epoch, so that no random state needs to be kept.
            seeds = np.random.SeedSequence([lesson.seed, training.done])
            torch.manual_seed(int(seeds.generate_state(1)[0]))
            training.epoch()
            lesson.offer(training.state)
            lesson.progress(training.done, training.epochs)
        network = training.network.eval()
        network.standardise.train()  # by the training shapes alone
        codes = as_array(network.encode(training.scores))
    history = {name: np.array(values) for name, values in training.history.items()}
    return *network.decoder.exported(), codes, history
