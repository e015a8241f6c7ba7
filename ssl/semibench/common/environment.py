"""The environment variables through which the workflow tells a job where it runs."""

import os

# Set in a process that SLURM started for one job of the workflow.
SUBMITTED_VARIABLE = "SEMIBENCH_SUBMITTED"
# The file that a job's output goes to.
LOG_VARIABLE = "SEMIBENCH_LOG"


def in_slurm_job() -> bool:
    """Whether SLURM started this process for one job of the workflow.

    A whole workflow can also run inside an allocation, and that one must not be requeued.
    """
    return "SLURM_JOB_ID" in os.environ and bool(os.environ.get(SUBMITTED_VARIABLE))
