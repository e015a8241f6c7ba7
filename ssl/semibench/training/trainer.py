"""The state of a run in training, and the step that advances it."""

from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from semibench.algorithms.base import Algorithm, Keep, Losses, Scan, Targets
from semibench.augment.prefetch import MOST_STEPS, Prefetcher
from semibench.augment.views import Views
from semibench.common.randomness import Randomness
from semibench.data.batches import BatchSampler, send
from semibench.data.splits import Split
from semibench.data.store import Rows
from semibench.models.channels_last import to_channels_last
from semibench.models.dropout import has_dropout
from semibench.models.network import Network, Output
from semibench.training.hardware import Hardware
from semibench.training.optimiser import WeightAverage, build_optimiser, rate_factor
from semibench.training.step import StepContext, TrainingStep, batch_norms, evaluating

# Without gradients, this many training batches fit in the memory that one needs.
EVALUATION_BATCHES = 4


class StepRecord(NamedTuple):
    """What a step did. Tensors are still on the device."""

    scalars: dict[str, Tensor]
    learning_rate: float
    # [3, U]: each unlabelled example's row in the store, its target class, and whether it counted.
    pseudo_labels: Tensor | None


class Trainer:
    def __init__(
        self,
        network: Network,
        algorithm: Algorithm,
        views: Views,
        split: Split,
        hardware: Hardware,
        seed: int,
    ) -> None:
        self.training = training = algorithm.task.training
        algorithm.attach(network)
        hardware.process_group.share_batch_norm(network, hardware.device)
        for norm in batch_norms(network):
            if norm.momentum:
                norm.momentum = 1 - training.decay(1 - norm.momentum)
        to_channels_last(network)
        self.network = network.to(hardware.device).train()
        self.algorithm = algorithm.to(hardware.device)
        self.optimiser = build_optimiser(network, training)
        self._all_reduced = hardware.process_group.averaging(network)

        # A teacher and an evaluated average of the same decay are one network.
        teacher_decay = algorithm.teacher_decay()
        self._averages = {
            decay: WeightAverage(network, training.decay(decay))
            for decay in dict.fromkeys([teacher_decay, training.ema])
            if decay
        }
        self.evaluated = self._averaged(training.ema)
        self._modules = nn.ModuleDict(
            {
                "network": network,
                "algorithm": algorithm,
                "averages": nn.ModuleList(each.network for each in self._averages.values()),
            }
        )
        self.context = StepContext(
            network=network,
            teacher=self._averaged(teacher_decay),
            evaluated=self.evaluated,
            batch_norms=batch_norms(self._modules),
            views=views,
            prefetcher=Prefetcher(views, 1 if hardware.device.type == "cpu" else MOST_STEPS),
            split=split,
            labelled=BatchSampler(len(split.labelled), training.labelled_batch, seed, "labelled"),
            unlabelled=BatchSampler(
                len(split.unlabelled), training.unlabelled_batch, seed, "unlabelled"
            ),
            turned=BatchSampler(len(split.unlabelled), training.labelled_batch, seed, "turned"),
            hardware=hardware,
            quick_dropout=hardware.device.type == "cpu" and has_dropout(network.encoder),
            seed=seed,
        )
        self._prelude = Algorithm(Algorithm.Settings(), algorithm.task)
        self._prelude_steps = algorithm.prelude_steps()
        self.total_steps = self._prelude_steps + training.steps
        self.steps_done = 0

    def next_step(self) -> tuple[Algorithm, TrainingStep]:
        """The algorithm and its step. After a supervised prelude (Dash), the schedule restarts."""
        if self.steps_done < self._prelude_steps:
            algorithm, index = self._prelude, self.steps_done
        else:
            algorithm, index = self.algorithm, self.steps_done - self._prelude_steps
        return algorithm, TrainingStep(self.context, algorithm.passes, self.steps_done, index)

    def step(self) -> StepRecord:
        algorithm, step = self.next_step()
        targets: Targets | None = None
        terms: Losses = {}

        def total_loss() -> Tensor:
            nonlocal targets, terms
            with torch.no_grad():
                targets = algorithm.targets(step)
            step.run_learning_passes(targets)
            if targets is None:
                terms = {"labelled": algorithm.labelled_loss(step)}
            else:
                terms = algorithm.losses(step, targets) | algorithm.extra_losses(step, targets)
            return torch.stack(list(terms.values())).sum()

        loss = self._all_reduced(total_loss)
        loss.backward()
        if targets is not None:
            with torch.no_grad():
                algorithm.update(step, targets)

        factor = rate_factor(step.index, self.training)
        for group in self.optimiser.param_groups:
            group["lr"] = group["peak_lr"] * factor
        self.optimiser.step()
        self.optimiser.zero_grad()
        for average in self._averages.values():
            average.update()
        self.steps_done += 1
        if self.steps_done < self.total_steps and algorithm.wants_scan(step.index + 1):
            algorithm.scan(self.scan())

        scalars = {"loss": loss.detach()} | {f"{k}_loss": v.detach() for k, v in terms.items()}
        rate = self.training.learning_rate * factor
        if targets is None:
            return StepRecord(scalars, rate, None)
        # A row with a weight between 0 and 1 counts in part. Its pseudo-label is scored from 0.5.
        scalars["unlabelled_used"] = 100 * targets.weights.clamp(max=1).mean()
        used = targets.weights >= 0.5
        rows = send(step.unlabelled_rows, used.device)
        return StepRecord(scalars, rate, torch.stack([rows, targets.classes, used.long()]))

    def predict(self, rows: Rows) -> Tensor:
        """Class probabilities [N, C]."""
        return self.evaluate(rows, lambda output: output.probabilities)

    def predict_with_novelty(self, rows: Rows) -> tuple[Tensor, Tensor]:
        """The probabilities and each row's novelty [N], from one pass."""

        def both(output: Output) -> Tensor:
            novelty = self.algorithm.novelty(self.evaluated, output)
            return torch.column_stack([output.probabilities, novelty])

        found = self.evaluate(rows, both)
        return found[:, :-1].contiguous(), found[:, -1].contiguous()

    def scan(self) -> Scan:
        split = self.context.split
        labelled, pool = (
            partial(self.evaluate, rows) for rows in (split.labelled, split.unlabelled)
        )
        generator = Randomness(self.context.seed, self.steps_done).generator("scan")
        return Scan(self.network, self.evaluated, labelled, pool, generator)

    @torch.no_grad()
    def evaluate(self, rows: Rows, keep: Keep) -> Tensor:
        """Run the evaluated network on rows of the store, and collect what `keep` returns."""
        views, hardware, network = self.context.views, self.context.hardware, self.evaluated
        size = EVALUATION_BATCHES * (self.training.labelled_batch + self.training.unlabelled_batch)

        def compute(batch: Rows) -> Tensor:
            embedded = network.encoder.embed(views.plain(batch))
            with hardware.computing():
                output = hardware.process_group.forward(network, embedded)
            return keep(output)

        with evaluating(network):
            return views.in_batches(rows, size, compute)

    def state_dict(self) -> dict[str, Any]:
        return {
            "steps_done": self.steps_done,
            "modules": self._modules.state_dict(),
            "optimiser": self.optimiser.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.steps_done = state["steps_done"]
        self._modules.load_state_dict(state["modules"])
        self.optimiser.load_state_dict(state["optimiser"])

    def _averaged(self, decay: float | None) -> Network:
        return self._averages[decay].network if decay else self.network
