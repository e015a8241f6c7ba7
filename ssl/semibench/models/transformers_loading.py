"""Loading a model of transformers, with its weights checked and none of its own code run."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import transformers

from semibench.models.pretrained_weights import check_weights, unlisted


def load_pretrained(
    kind: Any, folder: Path, config: Any, missing: Sequence[str], unused: Sequence[str] = ()
) -> Any:
    """`missing` and `unused` are the patterns of weights that may differ from the checkpoint's."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    model, report = kind.from_pretrained(
        folder,
        config=config,
        dtype=torch.float32,
        output_loading_info=True,
        ignore_mismatched_sizes=True,  # to name them below
        use_kernels=False,  # or it would download and run code from the Hub while training
        trust_remote_code=False,
    )
    # The heads of the checkpoint's own task lie outside the model's modules.
    modules = dict(model.named_children())
    surplus = (key.removeprefix(f"{model.base_model_prefix}.") for key in report["unexpected_keys"])
    check_weights(
        folder,
        missing=unlisted(report["missing_keys"], missing),
        unused=unlisted((key for key in surplus if key.partition(".")[0] in modules), unused),
        misshapen=sorted(key for key, *_ in report["mismatched_keys"]),
    )
    return model
