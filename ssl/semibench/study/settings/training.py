"""Settings of the training loop."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from semibench.study.settings import Decay, Settings, Share

# An average over fewer steps than this is mostly noise.
SHORTEST_HORIZON = 10


Depth = Literal["frozen", "lora", "full"]
Precision = Literal["auto", "float32", "bfloat16"]


class Training(Settings):
    # What learns: a head on features that are computed once, adapters too, or every weight.
    depth: Depth = "full"
    # How many strong views of each example a frozen backbone embeds.
    cached_views: NonNegativeInt = 2
    lora_rank: PositiveInt = 8
    steps: NonNegativeInt = 1000
    # The run length for which averaging horizons and intervals are stated.
    full_steps: PositiveInt = 20_480
    labelled_batch: PositiveInt = 16
    unlabelled_batch: PositiveInt = 16
    optimiser: Literal["adamw", "sgd", "lamb"] = "adamw"
    learning_rate: PositiveFloat = 1e-3
    weight_decay: NonNegativeFloat = 5e-4
    layer_decay: Annotated[float, Field(gt=0, le=1)] = 1.0
    head_rate_factor: PositiveFloat = 1.0
    frozen_layers: NonNegativeInt = 0
    warm_up: Decay = 0.025
    schedule: Literal["short_cosine", "cosine", "step", "constant"] = "short_cosine"
    # The share of the run after which the `step` schedule divides the rate by 5.
    drop_at: Share = 0.8
    ema: Decay = 0.0
    evaluations: PositiveInt = 10
    precision: Precision = "auto"

    def interval(self, stated_steps: float) -> float:
        """A number of steps, shortened in proportion when the run is shorter than a full one."""
        shortened = stated_steps * min(1.0, self.steps / self.full_steps)
        return max(shortened, min(stated_steps, SHORTEST_HORIZON))

    def decay(self, stated_decay: float) -> float:
        """A moving average's decay m, with its horizon 1 / (1 - m) shortened like the run."""
        return 1 - 1 / self.interval(1 / (1 - stated_decay))


class Execution(Settings):
    """How runs are carried out. None of this is part of a run's id."""

    device: Literal["auto", "cpu", "cuda"] = "auto"
    threads: PositiveInt = 1
    checkpoint_minutes: NonNegativeFloat = 10
    keep_weights: bool = True
    # How many local jobs share a GPU; by default four for small networks, and otherwise one.
    runs_per_gpu: PositiveInt | None = None
    # Whether training passes go through torch.compile, which gains nothing on a CPU.
    compile: bool = False
    # Whether a GPU replays the backbone's training passes, which spares Python their launches.
    cuda_graphs: bool = False
    # A folder or an address that is asked for a file before the file's own addresses are.
    mirror: str | None = None
    translation_shards: PositiveInt = 1
    # How often MLflow is brought up to date while the workflow runs.
    sync_minutes: PositiveFloat = 2
