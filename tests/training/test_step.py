"""The forward passes of one training step."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from helpers import gradients, trainer_for
from semibench.augment.views import LABELLED, STRONG, WEAK
from semibench.data.batches import Inputs
from semibench.training.step import batch_norms

NO_DROPOUT = {
    "features": [],
    "image": [],
    "timm": ["backbone.arguments.drop_path_rate=0"],
    "text": ["backbone.arguments={hidden_dropout_prob: 0, attention_probs_dropout_prob: 0}"],
}


@pytest.mark.parametrize("share_masked", [0, 0.5, 1])
@pytest.mark.parametrize("task", NO_DROPOUT)
def test_shortcuts_give_the_gradient_of_one_plain_pass(task, share_masked, write_study, workspace):
    trainer = trainer_for(write_study(task), workspace, *NO_DROPOUT[task])
    network, step = trainer.network, trainer.next_step()[1]
    torch.nn.init.normal_(network.classifier.weight, generator=torch.manual_seed(0))
    joined = Inputs.concatenate([step._stored(view) for view in (LABELLED, WEAK, STRONG)])
    labelled, weak, strong = network(network.encoder.embed(joined)).logits.split([4, 6, 6])
    confidence, classes = weak.detach().softmax(1).max(1)
    threshold = {0: 0, 0.5: confidence.quantile(0.5).item(), 1: 1}[share_masked]
    losses = (confidence >= threshold) * F.cross_entropy(strong, classes, reduction="none")
    loss = F.cross_entropy(labelled, step.labels) + losses.mean()
    expected = torch.autograd.grad(loss, list(network.parameters()), materialize_grads=True)

    passes = []
    network.register_forward_hook(
        lambda _, __, out: passes.append((len(out.logits), out.logits.requires_grad))
    )
    trainer.algorithm.settings = trainer.algorithm.settings.replace(threshold=threshold)
    torch.testing.assert_close(
        gradients(trainer), torch.cat([each.flatten() for each in expected]), atol=2e-5, rtol=1e-4
    )
    shortened = [(6, False), (4 + 6 * (1 - share_masked), True)]
    assert passes == ([(16, True)] if task == "image" else shortened)


@pytest.mark.parametrize("algorithm", ["pimodel", "pseudolabel", "meanteacher", "vat_entmin"])
def test_separate_passes_leave_batch_norm_to_the_labelled_batch(algorithm, write_study, workspace):
    statistics = []
    for name in (algorithm, "supervised"):
        trainer = trainer_for(write_study("image", algorithms=name), workspace)
        trainer.step()
        statistics.append([norm.running_mean for norm in batch_norms(trainer.network)])
    assert statistics[0][0].any()
    assert all(map(torch.equal, *statistics, strict=True))


def test_the_average_is_evaluated_within_a_step_as_it_is_after_one(write_study, workspace):
    trainer = trainer_for(
        write_study("image"),
        workspace,
        "training.ema=0.5",
        "image={shift: 0, horizontal_flip: false}",
    )
    weights = trainer.network.classifier.weight
    average = weights.detach().clone()
    for _ in range(3):
        trainer.step()
        average = (average + weights.detach()) / 2
    rows, positions = trainer.context.split.labelled, np.array([4, 1])
    features, logits = (
        trainer.evaluate(rows, keep) for keep in (lambda o: o.features, lambda o: o.logits)
    )
    torch.testing.assert_close(logits, features @ average.T + trainer.evaluated.classifier.bias)
    within = trainer.next_step()[1].evaluated(LABELLED, positions)
    torch.testing.assert_close(within.logits, logits[positions])


@pytest.mark.parametrize("task", ["features", "timm", "audio"])
def test_no_backbone_makes_a_step_read_from_the_device(task, write_study, workspace, monkeypatch):
    """Tensors on the meta device have no values. The algorithms' tests have images and texts."""
    monkeypatch.setattr(torch.optim.AdamW, "step", lambda self: None)  # it has no meta kernel
    for algorithm in ("fixmatch", "vat"):
        trainer = trainer_for(write_study(task, algorithms=algorithm), workspace, device="meta")
        assert trainer.step().scalars["loss"].is_meta
