"""Randomness as a function of (seed, step, purpose), so that no generator has state to save."""

import zlib
from dataclasses import dataclass

import numpy as np
import torch


@dataclass(frozen=True)
class Randomness:
    seed: int
    step: int = 0

    def generator(self, purpose: str) -> np.random.Generator:
        """A host generator, independent of those of other seeds, steps and purposes."""
        return np.random.default_rng([self.seed, self.step, zlib.crc32(purpose.encode())])

    def seed_globals(self, purpose: str, device: torch.device) -> None:
        """Seed the generators that initialisers, dropout and `torch.randn` use."""
        generator = self.generator(purpose)
        torch_seed = int(generator.integers(2**63))
        # torch.manual_seed visits every backend, which costs more than a small model's step.
        torch.default_generator.manual_seed(torch_seed)
        if device.type == "cuda":
            torch.cuda.default_generators[device.index].manual_seed(torch_seed)
        # wav2vec 2.0 draws its time masks from NumPy's global generator.
        np.random.seed(generator.integers(2**32))
