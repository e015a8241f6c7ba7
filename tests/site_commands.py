"""`sbatch` and `srun` for the test cluster, with the habits of a site that it cannot have itself.

Under SLURM's default, proctrack/cgroup, a signal reaches only the first process of a step, except
that SIGKILL ends them all. Limits on submissions need an accounting database.

Tests set SITE_SUBMIT_LIMIT, or SITE_LOSES_WARNINGS. Accepted and refused jobs are logged.
"""

import fcntl
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

RELAY = [sys.executable, "-I", __file__, "relay"]
REFUSAL = """\
sbatch: error: QOSMaxSubmitJobPerUserLimit
sbatch: error: Batch job submission failed: Job violates accounting/QOS policy \
(job submit limit, user's size and/or time limits)"""


def relay(command):
    """Run a step out of reach of the signals to this process group, and pass those to its first."""
    ended, alive = os.pipe()
    first = subprocess.Popen(command, process_group=0)
    # When this process ends, however it does, so does the whole step.
    subprocess.Popen(
        ["bash", "-c", f"read; kill -KILL -- -{first.pid}"],
        stdin=ended,
        stderr=subprocess.DEVNULL,
        process_group=0,
    )
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGURG):
        signal.signal(number, lambda received, _: first.send_signal(received))
    status = first.wait()
    os.close(alive)
    return status if status >= 0 else 128 - status


def srun(real, arguments):
    at = next(at for at, each in enumerate(arguments) if not each.startswith("-"))
    os.execv(real, [real, *arguments[:at], *RELAY, *arguments[at:]])


def sbatch(real, arguments):
    if os.environ.get("SITE_LOSES_WARNINGS"):
        arguments = [each for each in arguments if not each.startswith("--signal")]
    (at,) = (at for at, each in enumerate(arguments) if each.startswith("--wrap="))
    script = arguments[at].removeprefix("--wrap=")
    arguments[at] = f"--wrap=exec {shlex.join([*RELAY, 'sh', '-c', script])}"
    with Path("site.log").open("a") as log:
        fcntl.flock(log, fcntl.LOCK_EX)
        queued = len(subprocess.check_output(["squeue", "--noheader"]).splitlines())
        refused = queued >= float(os.environ.get("SITE_SUBMIT_LIMIT", "inf"))
        comment = arguments[arguments.index("--comment") + 1]
        print("refused" if refused else "accepted", comment, file=log)
        return REFUSAL if refused else subprocess.run([real, *arguments]).returncode


if __name__ == "__main__":
    name, *rest = sys.argv[1:]
    sys.exit(relay(rest) if name == "relay" else globals()[Path(name).name](name, rest))
