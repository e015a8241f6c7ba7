"""Taking a run from its last checkpoint to its last step."""

import time
from collections.abc import Callable

from semibench.errors import UserError
from semibench.interrupts import Stopped
from semibench.study.records import RunFolder
from semibench.training.checkpoints import load_checkpoint, save_checkpoint
from semibench.training.progress import Progress
from semibench.training.trainer import Trainer

FEWEST_LOG_POINTS = 50
LONGEST_LOG_INTERVAL = 256
PULSE_SECONDS = 10


def run_loop(
    trainer: Trainer,
    folder: RunFolder,
    sources: list[str | None],
    checkpoint_seconds: float,
    should_stop: Callable[[], bool],
) -> Progress:
    """`sources` are the digests of the data and weights, which a resumed run must still have."""
    steps, evaluation_count = trainer.total_steps, trainer.training.evaluations
    team = trainer.stage.hardware.team
    progress = _resume(trainer, folder, sources)
    if team.leads:
        folder.restart_history(progress.history)
    log_every = min(max(steps // FEWEST_LOG_POINTS, 1), LONGEST_LOG_INTERVAL)
    evaluations = {steps * number // evaluation_count for number in range(1, evaluation_count + 1)}
    first_step = trainer.steps_done + 1
    saved_at = pulsed_at = time.monotonic()
    began_at = saved_at - progress.seconds

    if not steps:
        progress.evaluate(trainer)
    while trainer.steps_done < steps:
        record = trainer.step()
        progress.add(record)
        step = trainer.steps_done
        if step % log_every == 0 or step in evaluations:
            point = progress.log(step)
            point["learning_rate"] = record.learning_rate
            if step in evaluations:
                point |= progress.evaluate(trainer)
            if team.leads:
                folder.append_history(point)
        now = time.monotonic()
        progress.seconds = now - began_at
        stopping = step < steps and team.anyone(should_stop())
        if team.leads and step < steps:
            if stopping or now - saved_at >= checkpoint_seconds:
                progress.check_finite(step)  # or a ruined model would replace a good one
                state = {"trainer": trainer.state_dict(), "progress": progress.state_dict()}
                save_checkpoint(folder, state | {"sources": sources})
                saved_at = time.monotonic()
            if stopping or now - pulsed_at >= PULSE_SECONDS:
                folder.pulse(step=step, steps=steps, seconds=progress.seconds, stopped=stopping)
                pulsed_at = now
        if stopping:
            message = f"stopped at step {step}; the same command continues from there"
            raise Stopped(message, stalled=step == first_step)
    return progress


def _resume(trainer: Trainer, folder: RunFolder, sources: list[str | None]) -> Progress:
    state = load_checkpoint(folder)
    if state is None:
        return Progress()
    if state["sources"] != sources:
        raise UserError(
            f"{folder.path} was begun on other data or weights; delete it to start again"
        )
    trainer.load_state_dict(state["trainer"])
    return Progress(**state["progress"]).to(trainer.stage.hardware.device)
