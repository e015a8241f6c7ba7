"""Replaying a backbone's training passes as CUDA graphs, falling back to eager mode on failure.

A GPU runs most of a pass's kernels in less time than Python needs to launch them. A graph launches
them all at once. Losses stay outside it, so an algorithm may do what it likes between passes.
"""

import gc
import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from semibench.common.errors import UserError
from semibench.models.patches import replace_forward, tree_flatten, tree_unflatten
from semibench.training.cuda_graph_capture import Compute, Pass, Pool, record
from semibench.training.fast_paths import FastPaths
from semibench.training.step import batch_norms
from semibench.training.trainer import Trainer

# Recording costs as much as several passes, so a pass is recorded only after this many like it.
EAGER_PASSES = 3
TWICE = "the algorithm differentiates a pass twice"


def can_replay(trainer: Trainer) -> bool:
    """Not with several processes, which communicate in the middle of a pass."""
    hardware = trainer.context.hardware
    return hardware.device.type == "cuda" and hardware.process_group.size == 1


@contextmanager
def replaying(trainer: Trainer, paths: FastPaths) -> Iterator[None]:
    """Within it, training passes that recur are replayed. Evaluation stays as it is."""
    networks = {trainer.network, trainer.context.teacher}
    parts = [GraphedModule(module) for each in networks for module in each.encoder.replayable()]
    replays = Replays(trainer, paths)
    for part in parts:
        replace_forward(part.module, partial(replays.run, part))
    try:
        yield
    finally:
        for part in parts:
            replace_forward(part.module, part.eager)
        replays.free()


class GraphedModule(nn.Module):
    """Wraps a module of a backbone, and runs its original `forward` without its hooks."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module, self.eager = module, module.forward
        self._trainable = {k: w for k, w in self.named_parameters() if w.requires_grad}
        self._statistics, self._norms = list(module.buffers()), batch_norms(module)

    def forward(self, *arguments: Any, **options: Any) -> Any:
        return self.eager(*arguments, **options)

    def mode(self) -> Hashable:
        """The settings that decide, with its arguments, which kernels a pass launches."""
        return (
            torch.is_autocast_enabled("cuda"),
            torch.backends.cudnn.allow_tf32,
            tuple(norm.track_running_stats for norm in self._norms),
        )

    def as_pass(self, leaves: list[Any], structure: Any) -> Pass:
        inputs = [each for each in leaves if isinstance(each, Tensor)]
        precision = _current_autocast(inputs[0].device)

        def compute(*sources: Tensor) -> Tensor:
            remaining = iter(sources)
            filled = [next(remaining) if isinstance(each, Tensor) else each for each in leaves]
            weights = dict(zip(self._trainable, remaining, strict=True))
            with precision():
                output: Tensor = torch.func.functional_call(
                    self, weights, *tree_unflatten(filled, structure)
                )
            return output

        return Pass(compute, inputs, list(self._trainable.values()), self._statistics)


class Replays:
    """A run's recordings, one for each kind of pass."""

    def __init__(self, trainer: Trainer, paths: FastPaths) -> None:
        self._trainer, self._paths = trainer, paths
        self._recordings: dict[Hashable, Compute] = {}
        self._pools: dict[Hashable, Pool] = defaultdict(torch.cuda.graph_pool_handle)
        self._times_seen: Counter[Hashable] = Counter()
        self._calls_in_step: Counter[Hashable] = Counter()
        self._step = trainer.steps_done

    def run(self, part: GraphedModule, /, *arguments: Any, **options: Any) -> Any:
        if self._step != self._trainer.steps_done:
            self._begin_step()
        if self._paths.has_failed("cuda_graphs") or not part.module.training:
            return part.eager(*arguments, **options)
        leaves, structure = tree_flatten((arguments, options))
        # Activations must last until the backward pass, so each call in a step has its own graph.
        use = part, torch.is_grad_enabled()
        self._calls_in_step[use] += 1
        call = use, self._calls_in_step[use]
        kind = call, structure, part.mode(), tuple(map(_signature, leaves))
        this = part.as_pass(leaves, structure)
        self._times_seen[kind] += 1
        if self._times_seen[kind] == EAGER_PASSES + 1 and _has_free_memory():
            with self._paths.attempt("cuda_graphs"):
                self._recordings[kind] = record(this, self._pools[call])
        if replay := self._recordings.get(kind):
            return _on_second_backward(replay(*this.inputs, *this.weights), _refuse)
        # With the autocast settings of a recording, or `torch.compile` would compile twice.
        with _current_autocast(this.inputs[0].device)():
            output = part.eager(*arguments, **options)
        return _on_second_backward(output, partial(self._paths.give_up, "cuda_graphs", TWICE))

    def free(self) -> None:
        """Graphed callables are in reference cycles, and the next run needs their memory."""
        if self._recordings:
            self._recordings.clear()
            gc.collect()

    def _begin_step(self) -> None:
        self._step = self._trainer.steps_done
        self._calls_in_step.clear()
        if self._paths.has_failed("cuda_graphs"):
            self.free()


def _on_second_backward(output: Any, when_twice: Callable[[], None]) -> Any:
    """A replay has no second derivative, and its backward pass overwrites the activations."""
    earlier = itertools.count()

    def on_backward(_: Tensor) -> None:
        if next(earlier) or torch.is_grad_enabled():
            when_twice()

    if isinstance(output, Tensor) and output.requires_grad:
        output.register_hook(on_backward)
    return output


def _refuse() -> None:
    raise UserError(f"{TWICE}, which a CUDA graph cannot do; set execution.cuda_graphs: false")


def _current_autocast(device: torch.device) -> Callable[[], torch.autocast]:
    """Autocast as it is now, but without its cache of weights, which a replay would not update."""
    dtype, enabled = torch.get_autocast_dtype(device.type), torch.is_autocast_enabled(device.type)
    return partial(torch.autocast, device.type, dtype, enabled, cache_enabled=False)


def _signature(argument: Any) -> Any:
    if isinstance(argument, Tensor):
        return argument.shape, argument.dtype, argument.requires_grad
    return argument


def _has_free_memory() -> bool:
    """A recording keeps its memory, and evaluation needs as much again.

    Passes that are too large for that keep a GPU busy without graphs.
    """
    free, _ = torch.cuda.mem_get_info()
    return 2 * torch.cuda.max_memory_allocated() < free
