"""Running the workflow from any folder, with Snakemake's own output kept in a log."""

import os
import signal
import subprocess
import sys
from pathlib import Path

from semibench.common.installation import PROFILES, SNAKEFILE
from semibench.study.plan import Plan
from semibench.study.workspace import Workspace
from semibench.workflow.jobs import FOLDER_VARIABLE, LAUNCHER_VARIABLE, Jobs


def launch(plan: Plan, workspace: Workspace, cores: int, profile: str | None) -> int:
    """Run the plan's workflow in the current folder, and return Snakemake's exit status."""
    jobs = Jobs.create(plan, workspace, cores, submits=bool(profile))
    command = [sys.executable, "-m", "snakemake", "--snakefile", str(SNAKEFILE), "--keep-going"]
    # Snakemake would otherwise obey any default profile of the folder or of the user.
    command += ["--workflow-profile", "none"]
    if profile:
        shipped = not Path(profile).exists() and (PROFILES / profile).is_dir()
        command += ["--profile", str(PROFILES / profile) if shipped else profile]
    else:
        command += ["--profile", "none", "--cores", str(cores)]
    environment = os.environ | {
        FOLDER_VARIABLE: str(jobs.folder),
        LAUNCHER_VARIABLE: str(os.getpid()),
    }
    jobs.logs.mkdir(parents=True, exist_ok=True)
    with (
        (jobs.logs / "snakemake.log").open("w") as log,
        subprocess.Popen(command, env=environment, stdout=log, stderr=log) as process,
    ):
        for number in (signal.SIGTERM, signal.SIGURG):
            signal.signal(number, lambda received, _: process.send_signal(received))
        try:
            return process.wait()
        except KeyboardInterrupt:  # the terminal has told the jobs too; let them save
            process.wait()
            raise
