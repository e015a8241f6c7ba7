"""What a site says about its SLURM cluster, in `cluster.yaml` beside its results."""

import re
from pathlib import Path
from typing import Self

from pydantic import PositiveInt, model_validator

from semibench.common.errors import UserError
from semibench.study.layers import read_yaml
from semibench.study.settings import Settings


class Cluster(Settings):
    account: str | None = None
    partition: str | None = None
    # For the steps that need no GPU; by default the same.
    cpu_partition: str | None = None
    qos: str | None = None
    constraint: str | None = None
    gpu_model: str | None = None
    gpus_per_node: PositiveInt = 4
    cpus_per_gpu: PositiveInt = 4
    # The most jobs that one call has in the queue at once.
    max_jobs: PositiveInt = 200
    # The longest time that a job asks for. A run that needs more takes several such slots.
    slot_minutes: PositiveInt = 240
    # How long before a slot's end its run is told to save. SLURM can be a minute earlier still.
    warning_seconds: PositiveInt = 300

    @model_validator(mode="after")
    def _check_slot(self) -> Self:
        if 60 * self.slot_minutes <= self.warning_seconds + 60:
            raise UserError("`slot_minutes` must be over a minute longer than `warning_seconds`")
        if self.gpu_model and not re.fullmatch(r"[\w.]+", self.gpu_model, re.ASCII):
            raise UserError(
                "Snakemake takes a `gpu_model` of only letters, digits, _ and . ; "
                "choose that GPU by `constraint` or `partition`"
            )
        return self

    @classmethod
    def read(cls, file: Path) -> Self:
        return cls.parse((read_yaml(file) if file.exists() else None) or {}, file.name)
