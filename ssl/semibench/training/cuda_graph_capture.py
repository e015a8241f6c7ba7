"""One pass through a module, forward and backward, recorded as CUDA graphs and checked."""

import contextlib
import gc
import pickle
import random
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from semibench.models.patches import stop_allocating_to_pool

# The same kernels run on both paths, but some add in no fixed order, and bfloat16 has 8 bits.
TOLERANCE = 0.02

Pool = Any
Compute = Callable[..., Tensor]


class Pass(NamedTuple):
    """A module's function, with all that it reads and changes."""

    # Takes the inputs and then the weights, or their `detached_arguments`.
    compute: Compute
    inputs: Sequence[Tensor]
    weights: Sequence[Tensor]
    buffers: Sequence[Tensor]

    def detached_arguments(self) -> tuple[Tensor, ...]:
        """Copies of the inputs, then the weights themselves, all outside any autograd graph."""
        inputs = (each.detach().clone().requires_grad_(each.requires_grad) for each in self.inputs)
        return *inputs, *(nn.Parameter(each.detach()) for each in self.weights)


def record(eager: Pass, pool: Pool) -> Compute:
    """`eager.compute` as a replay. Raises unless it gives the same results.

    Buffers and generators stay as they are. Replays that share a `pool` of memory overwrite each
    other's outputs and gradients.
    """
    # The pass sets its own precision, which must not reach the backward pass.
    with torch.autocast(eager.inputs[0].device.type, enabled=False):
        expected = _results(eager.compute, eager)
        replay = capture(eager.compute, eager.detached_arguments(), pool)
        found = _results(replay, eager)
    for name, tensors in expected.items():
        pairs = zip(found[name], tensors, strict=True)
        error = nn.utils.get_total_norm([a.float() - b.float() for a, b in pairs])
        if not error <= TOLERANCE * nn.utils.get_total_norm([each.float() for each in tensors]):
            raise RuntimeError(f"a replay does not give the eager pass's {name}")
    return replay


def capture(compute: Compute, arguments: tuple[Tensor, ...], pool: Pool) -> Compute:
    """`make_graphed_callables`, after whose failure the GPU can still be used."""
    stream = torch.cuda.current_stream()
    generator = torch.cuda.default_generators[stream.device.index]
    state, collects = generator.clone_state(), gc.isenabled()
    gc.disable()  # freeing an earlier graph would spoil the capture
    try:
        # An aborted capture leaves the stream, the generator and the allocator in capture mode.
        with torch.cuda.stream(stream):
            replay: Any = torch.cuda.make_graphed_callables(
                compute, arguments, num_warmup_iters=0, allow_unused_input=True, pool=pool
            )
    except RuntimeError:
        generator.graphsafe_set_state(state)
        with contextlib.suppress(RuntimeError):
            stop_allocating_to_pool(stream.device.index, pool)
        raise
    finally:
        if collects:
            gc.enable()
    # The output may be kept for longer than a step.
    return lambda *sources: replay(*sources).clone()


def _results(compute: Compute, eager: Pass) -> dict[str, list[Tensor]]:
    """Run a pass forward and backward, then restore the buffers and PyTorch's generators."""
    sources, before = eager.detached_arguments(), [each.clone() for each in eager.buffers]
    device, gradients = sources[0].device, []
    try:
        with (
            torch.random.fork_rng([device] if device.type == "cuda" else []),
            _forbidding_host_work(),
        ):
            output = compute(*sources)
            if not isinstance(output, Tensor):
                raise TypeError("a part of the backbone gives more than one tensor")
            if output.requires_grad:
                wanted, upstream = [x for x in sources if x.requires_grad], output.detach().cos()
                found = torch.autograd.grad(output, wanted, upstream, allow_unused=True)
                gradients = [each for each in found if each is not None]
        return {
            "output": [output.detach()],
            "gradient": gradients,
            "running statistics": [x.clone() for x in eager.buffers if x.is_floating_point()],
        }
    finally:
        for buffer, value in zip(eager.buffers, before, strict=True):
            buffer.data.copy_(value)  # unseen by autograd, since earlier passes hold it


@contextlib.contextmanager
def _forbidding_host_work() -> Iterator[None]:
    """Raise on CPU random numbers and on reads from the GPU, which a replay would not repeat."""

    def generators() -> bytes:
        states = torch.get_rng_state().tolist(), np.random.get_state(), random.getstate()
        return pickle.dumps(states)

    def set_reads(mode: str) -> None:
        with warnings.catch_warnings(action="ignore"):  # that the mode is a prototype
            torch.cuda.set_sync_debug_mode(mode)

    before = generators()
    set_reads("error")
    try:
        yield
    finally:
        set_reads("default")
    if generators() != before:
        raise RuntimeError("the backbone draws random numbers on the host")
