"""Back-translating a dataset's training texts, whole or one shard at a time."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cache

lazy import torch

from semibench.common.errors import Stopped
from semibench.data.back_translation import Blocks, Paraphraser
from semibench.study.plan import Plan
from semibench.study.settings.derived_data import Translation
from semibench.study.workspace import Workspace
lazy from semibench.models import translator
lazy from semibench.training.hardware import (
    LONG_PASS_EXAMPLES,
    Hardware,
    choose_device,
    keep_freed_memory,
)
lazy from semibench.training.inputs import verified_weights


def translate(
    spec: Translation,
    plan: Plan,
    workspace: Workspace,
    share: tuple[int, int] | None = None,
    should_stop: Callable[[], bool] | None = None,
) -> None:
    """Translate the shard `share`: (index, count). Without one, finish and join all shards."""
    blocks = Blocks(spec, workspace.store(spec.dataset), workspace.derived(spec))
    with ExitStack() as held:

        @cache  # loading takes seconds, and there may be nothing left to translate
        def paraphraser() -> Paraphraser:
            torch.set_num_threads(plan.execution.threads)
            keep_freed_memory()
            device = choose_device(plan.execution, is_long=blocks.texts > LONG_PASS_EXAMPLES)
            hardware = held.enter_context(Hardware(device, False).reserved(workspace.scratch))
            folders = {
                each.key: verified_weights(each, plan, workspace)[0] for each in spec.weights
            }
            return translator.Paraphraser(spec, folders, hardware.device)

        def paraphrase(texts: Sequence[str], route: int, block: int) -> list[str]:
            if should_stop and should_stop():
                stalled = not paraphraser.cache_info().currsize
                raise Stopped("stopped; the same command continues from there", stalled)
            return paraphraser()(texts, route, block)

        blocks.translate(paraphrase, *share or ())
    if share is None:
        blocks.join()
