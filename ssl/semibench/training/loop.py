"""The training loop: it resumes, steps, logs, evaluates and saves checkpoints."""

import time
from collections.abc import Callable

from semibench.common.errors import Stopped, UserError
from semibench.study.run_folder import RunFolder
from semibench.training.checkpoints import load_checkpoint, save_checkpoint
from semibench.training.run_log import RunLog
from semibench.training.trainer import Trainer

MIN_LOG_POINTS = 50
MAX_LOG_INTERVAL = 256
HEARTBEAT_SECONDS = 10


def run_loop(
    trainer: Trainer,
    folder: RunFolder,
    sources: list[str | None],
    checkpoint_seconds: float,
    should_stop: Callable[[], bool],
) -> RunLog:
    """`sources` are the digests of the data and weights, which a resumed run must still have."""
    steps, evaluation_count = trainer.total_steps, trainer.training.evaluations
    process_group = trainer.context.hardware.process_group
    run_log = _resume(trainer, folder, sources)
    if process_group.is_main:
        folder.restart_history(run_log.history)
    log_every = min(max(steps // MIN_LOG_POINTS, 1), MAX_LOG_INTERVAL)
    evaluations = {steps * number // evaluation_count for number in range(1, evaluation_count + 1)}
    first_step = trainer.steps_done + 1
    saved_at = heartbeat_at = time.monotonic()
    began_at = saved_at - run_log.seconds

    if not steps:
        run_log.evaluate(trainer)
    while trainer.steps_done < steps:
        record = trainer.step()
        run_log.add(record)
        step = trainer.steps_done
        if step % log_every == 0 or step in evaluations:
            point = run_log.log(step)
            point["learning_rate"] = record.learning_rate
            if step in evaluations:
                point |= run_log.evaluate(trainer)
            if process_group.is_main:
                folder.append_history(point)
        now = time.monotonic()
        run_log.seconds = now - began_at
        stopping = step < steps and process_group.any(should_stop())
        if process_group.is_main and step < steps:
            if stopping or now - saved_at >= checkpoint_seconds:
                run_log.check_finite(step)  # so that a diverged model never replaces a good one
                state = {"trainer": trainer.state_dict(), "progress": vars(run_log)}
                save_checkpoint(folder, state | {"sources": sources})
                saved_at = time.monotonic()
            if stopping or now - heartbeat_at >= HEARTBEAT_SECONDS:
                folder.heartbeat(step=step, steps=steps, seconds=run_log.seconds, stopped=stopping)
                heartbeat_at = now
        if stopping:
            message = f"stopped at step {step}; the same command continues from there"
            raise Stopped(message, stalled=step == first_step)
    return run_log


def _resume(trainer: Trainer, folder: RunFolder, sources: list[str | None]) -> RunLog:
    state = load_checkpoint(folder)
    if state is None:
        return RunLog()
    if state["sources"] != sources:
        raise UserError(
            f"{folder.path} was begun on other data or weights; delete it to start again"
        )
    trainer.load_state_dict(state["trainer"])
    return RunLog(**state["progress"]).to(trainer.context.hardware.device)
