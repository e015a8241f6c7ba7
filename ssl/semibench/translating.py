"""Running a plan's back-translation with its models."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import cache

from semibench.data.translate import Blocks, Paraphraser
from semibench.study.derived import Translation
from semibench.study.plan import Plan
from semibench.study.workspace import Workspace


def translate(
    spec: Translation, plan: Plan, workspace: Workspace, share: tuple[int, int] | None = None
) -> None:
    """Do one share, given as its number and their count. Or do all that is left, and join them."""
    with ExitStack() as held:

        @cache
        def paraphraser() -> Paraphraser:
            # These take seconds to import, and there may be nothing left to translate.
            import torch

            from semibench.models import translator
            from semibench.training.hardware import Hardware, choose_device, keep_freed_memory
            from semibench.training.materials import verified_weights

            torch.set_num_threads(plan.execution.threads)
            keep_freed_memory()
            hardware = Hardware(choose_device(plan.execution), bfloat16=False)
            held.enter_context(hardware.reserved(workspace.scratch))
            folders = {
                each.key: verified_weights(each, plan, workspace)[0] for each in spec.weights
            }
            return translator.Paraphraser(spec, folders, hardware.device)

        def paraphrase(texts: Sequence[str], route: int, block: int) -> list[str]:
            return paraphraser()(texts, route, block)

        blocks = Blocks(spec, workspace.store(spec.dataset), workspace.derived(spec))
        blocks.translate(paraphrase, *share or ())
    if share is None:
        blocks.join()
