"""Several processes that train one run, as `torchrun` starts them.

Every process draws the whole batch and runs the whole algorithm. Only the network's passes are
shared out, by rows, and their outputs gathered. So thresholds, banks and contrastive terms see the
global batch, and no algorithm needs to know how many processes there are.
"""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Self

import torch
from torch import Tensor, distributed, nn

from semibench.common.errors import UserError
from semibench.data.batches import Inputs
from semibench.data.store import Rows
from semibench.models.network import Network, Output
from semibench.models.patches import BatchNorm

# The others wait while rank 0 waits for a run's lock. torchrun ends them all if one dies.
TIMEOUT = timedelta(days=30)


@dataclass(frozen=True)
class ProcessGroup:
    rank: int = 0
    size: int = 1

    @classmethod
    def join(cls, on_gpus: bool) -> Self:
        """Join the processes that `torchrun` started, or else form a group of one."""
        if int(os.environ.get("WORLD_SIZE", 1)) == 1 or "TORCHELASTIC_RUN_ID" not in os.environ:
            return cls()
        if not distributed.is_initialized():
            if on_gpus:
                torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
            # Flags travel over the CPU, so that no step waits for a GPU to learn one.
            backend = "cpu:gloo,cuda:nccl" if on_gpus else "gloo"
            distributed.init_process_group(backend, timeout=TIMEOUT)
        return cls(distributed.get_rank(), distributed.get_world_size())

    @property
    def is_main(self) -> bool:
        """Whether this process is the one that writes the run's files."""
        return self.rank == 0

    def any(self, flag: bool) -> bool:
        if self.size == 1:
            return flag
        count = torch.tensor(int(flag))
        distributed.all_reduce(count)
        return bool(count)

    def own_rows(self, count: int, device: torch.device | None = None) -> Tensor:
        """This process's share of `count` rows. Short shares repeat the last row."""
        share = math.ceil(count / self.size)
        rows = torch.arange(self.rank * share, (self.rank + 1) * share, device=device)
        return rows.clamp(max=count - 1)

    def gather(self, own: Tensor, count: int) -> Tensor:
        """All `count` rows, from each process's `own_rows`."""
        pieces = [own.new_empty(own.shape) for _ in range(self.size)]
        distributed.all_gather(pieces, own.detach().contiguous())
        if own.requires_grad:
            # The shares' gradients must add up, but they will be averaged. Heads that run on
            # gathered rows have the whole gradient in every process, which averaging preserves.
            pieces[self.rank] = own.clone()
            pieces[self.rank].register_hook(lambda gradient: self.size * gradient)
        return torch.cat(pieces)[:count]

    def forward(self, network: Network, embedded: Inputs) -> Output:
        if self.size == 1:
            output: Output = network(embedded)
            return output
        own = network(embedded[self.own_rows(len(embedded), embedded.values.device)])
        return Output(*(self.gather(each, len(embedded)) for each in own))

    def shared(self, take: Callable[[Rows], Tensor]) -> Callable[[Rows], Tensor]:
        """Wrap `take` so that each process loads only its own rows, and all get the whole batch."""
        if self.size == 1:
            return take
        return lambda rows: self.gather(take(rows[self.own_rows(len(rows)).numpy()]), len(rows))

    def share_batch_norm(self, network: Network, device: torch.device) -> None:
        if self.size > 1 and any(isinstance(each, BatchNorm) for each in network.modules()):
            if device.type != "cuda":
                raise UserError("batch norm can span several processes only on GPUs")
            from timm.layers.norm_act import convert_sync_batchnorm  # also knows timm's own kinds

            convert_sync_batchnorm(network)

    def averaging(self, network: Network) -> Callable[[Callable[[], Tensor]], Tensor]:
        """Wraps the computing of a loss, so that its gradients are averaged over the processes."""
        if self.size == 1:
            return lambda loss_of: loss_of()
        # An algorithm decides from step to step which heads it uses.
        return nn.parallel.DistributedDataParallel(
            _Objective(network), broadcast_buffers=False, find_unused_parameters=True
        )


SINGLE_PROCESS = ProcessGroup()


class _Objective(nn.Module):
    """DistributedDataParallel expects one forward pass per backward pass, and a step has many."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, loss_of: Callable[[], Tensor]) -> Tensor:
        return loss_of()
