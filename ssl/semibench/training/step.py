"""One step's forward passes, as an algorithm declares them, without work that has no effect."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from semibench.algorithms.base import Passes, Targets
from semibench.augment.prefetch import Prefetcher
from semibench.augment.views import View, Views
from semibench.common.randomness import Randomness
from semibench.data.batches import BatchSampler, Inputs, send
from semibench.data.splits import Split
from semibench.data.store import Rows
from semibench.models.dropout import QuickDropout
from semibench.models.network import Network, Output
from semibench.models.patches import BatchNorm
from semibench.training.hardware import Hardware


@dataclass(frozen=True)
class StepContext:
    """What all steps of a run share."""

    network: Network
    teacher: Network
    evaluated: Network
    # The batch norms of all three, which make a row's output depend on the rest of its batch.
    batch_norms: Sequence[BatchNorm]
    views: Views
    prefetcher: Prefetcher
    split: Split
    labelled: BatchSampler
    unlabelled: BatchSampler
    turned: BatchSampler
    hardware: Hardware
    quick_dropout: bool
    seed: int


def batch_norms(module: nn.Module) -> list[BatchNorm]:
    return [each for each in module.modules() if isinstance(each, BatchNorm)]


@contextmanager
def evaluating(network: Network) -> Iterator[Network]:
    yield network.eval()
    network.train()


class TrainingStep:
    """Implements `algorithms.base.Step`. A view is augmented and run when it is first needed."""

    def __init__(self, context: StepContext, passes: Passes, steps_done: int, index: int) -> None:
        """`index` counts from the start of the phase, and `steps_done` from that of the run."""
        self._context, self._passes = context, passes
        self._device = context.hardware.device
        self._randomness = Randomness(context.seed, steps_done)
        labelled = context.labelled.batch(steps_done)
        unlabelled = context.unlabelled.batch(steps_done)
        self.unlabelled_rows = context.split.unlabelled[unlabelled]
        self._augmented: dict[View, Inputs] = {}
        self._outputs: dict[View, Output] = {}

        self.index = index
        self.network, self.average = context.network, context.teacher
        self.labels = send(context.split.labels[labelled], self._device)
        self.labelled_positions = send(labelled, self._device)
        self.unlabelled_positions = send(unlabelled, self._device)

    def __getitem__(self, view: View) -> Output:
        passes = self._passes
        if view not in self._outputs:
            if view not in passes.learn + passes.target:
                raise KeyError(f"the algorithm's `passes` do not declare {view}")
            # Joint batch statistics carry gradient into the target views, so they cannot be split.
            joint = view in passes.joint and self._context.batch_norms
            self._run_views(passes.joint if joint else (view,))
        return self._outputs[view]

    def run_learning_passes(self, targets: Targets | None) -> None:
        """Without batch norm rows are independent, so all views can share one pass."""
        waiting = [view for view in self._passes.learn if view not in self._outputs]
        if self._context.batch_norms or not waiting:
            return
        needed = None
        # On a GPU, finding the rows would make the host wait.
        if targets and self._passes.weighted and self._device.type == "cpu":
            needed = targets.weights.nonzero()[:, 0]
            if not len(needed) and set(waiting) <= set(self._passes.weighted):
                needed = needed.new_zeros(1)  # few models take an empty batch
        self._run_views(waiting, needed)

    def inputs(self, view: View) -> Inputs:
        return self.network.encoder.embed(self._stored(view))

    def run(self, inputs: Inputs, noise: str, exact: bool = False, main: bool = False) -> Output:
        return self._forward(self.network, inputs, noise, exact=exact, tracks_statistics=main)

    @torch.no_grad()
    def teacher(self, view: View) -> Output:
        embedded = self.average.encoder.embed(self._stored(view))
        return self._forward(self.average, embedded, f"teacher {view}")

    @torch.no_grad()
    def evaluated(self, view: View, positions: Rows | None = None) -> Output:
        context = self._context
        if positions is None:
            stored = self._stored(view)
        else:
            stored = context.views.augmented(
                context.split.labelled[positions], view, self._randomness
            )
        with evaluating(context.evaluated) as network:
            return self._forward(network, network.encoder.embed(stored), "evaluated")

    def generator(self, purpose: str) -> np.random.Generator:
        return self._randomness.generator(f"algorithm {purpose}")

    def normal_like(self, tensor: Tensor, purpose: str) -> Tensor:
        self._randomness.seed_globals(f"algorithm {purpose}", self._device)
        return torch.randn(tensor.shape, device=tensor.device)

    def _stored(self, view: View) -> Inputs:
        if view not in self._augmented:
            context = self._context
            if view.turned:
                rows, sampler = context.split.unlabelled, context.turned
            elif view.labelled:
                rows, sampler = context.split.labelled, context.labelled
            else:
                rows, sampler = context.split.unlabelled, context.unlabelled
            self._augmented[view] = context.prefetcher.augmented(
                rows, sampler, view, self._randomness
            )
        return self._augmented[view]

    def _run_views(self, views: Sequence[View], needed_rows: Tensor | None = None) -> None:
        """Run views as one batch, leaving out the weighted views' rows that are not needed."""
        passes = self._passes
        rows = {view: needed_rows if view in passes.weighted else None for view in views}
        batches = [
            self._stored(view) if kept is None else self._stored(view)[kept]
            for view, kept in rows.items()
        ]
        with torch.set_grad_enabled(any(view in passes.learn for view in views)):
            embedded = self.network.encoder.embed(Inputs.concatenate(batches))
            tracks = passes.tracks_statistics and any(view.labelled for view in views)
            output = self._forward(self.network, embedded, str(views[0]), tracks_statistics=tracks)
            pieces = (tensor.split([len(batch) for batch in batches]) for tensor in output)
            for view, *tensors in zip(views, *pieces, strict=True):
                if view in passes.target:
                    tensors = [tensor.detach() for tensor in tensors]
                elif (kept := rows[view]) is not None:
                    tensors = [
                        _scatter_rows(each, kept, len(self._stored(view))) for each in tensors
                    ]
                self._outputs[view] = Output(*tensors)

    def _forward(
        self,
        network: Network,
        embedded: Inputs,
        noise: str,
        exact: bool = False,
        tracks_statistics: bool = False,
    ) -> Output:
        process_group = self._context.hardware.process_group
        # Each process has other rows, which need other dropout.
        self._randomness.seed_globals(f"noise {noise}" + process_group.rank * "+", self._device)
        untracked = () if tracks_statistics else self._context.batch_norms
        dropout = QuickDropout() if self._context.quick_dropout else nullcontext()
        with _frozen_statistics(untracked), self._context.hardware.computing(exact), dropout:
            return process_group.forward(network, embedded)


def _scatter_rows(values: Tensor, rows: Tensor, size: int) -> Tensor:
    return values.new_zeros(size, *values.shape[1:]).index_copy(0, rows, values)


@contextmanager
def _frozen_statistics(norms: Sequence[BatchNorm]) -> Iterator[None]:
    """Within it, batch norm uses the batch's statistics and leaves its running ones unchanged."""
    with ExitStack() as restore:
        for norm in norms:
            # SyncBatchNorm takes bfloat16 only with running statistics, so they move by zero.
            is_synced = isinstance(norm, nn.SyncBatchNorm)
            name, value = ("momentum", 0.0) if is_synced else ("track_running_stats", False)
            restore.callback(setattr, norm, name, getattr(norm, name))
            setattr(norm, name, value)
        yield
