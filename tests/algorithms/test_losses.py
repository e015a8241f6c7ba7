"""Each algorithm's loss and state against a calculation from its formula, in float64."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from formulas import (
    BATCH,
    CLASSES,
    POOL,
    RandomStep,
    algorithm_for,
    gradient_at,
    loss_of,
    pseudo_label_loss,
    sharpened,
)
from helpers import trainer_for
from semibench.algorithms.base import Task
from semibench.algorithms.registry import Registry, build_algorithm
from semibench.augment.views import LABELLED, MEDIUM, SECOND_WEAK, STRONG, WEAK
from semibench.data.batches import Inputs
from semibench.models.network import Network
from semibench.study.settings.training import Training


def test_supervised():
    step = RandomStep(0)
    expected = step.entropy(LABELLED, step.labels).mean()
    assert loss_of(algorithm_for("supervised"), step) == pytest.approx(expected)


def test_fixmatch():
    algorithm, step = algorithm_for("fixmatch", fixmatch={"weight": 2}), RandomStep(0)
    assert 0 < algorithm.targets(step).weights.sum() < BATCH
    assert loss_of(algorithm, step) == pytest.approx(pseudo_label_loss(step, 0.95, weight=2))


@pytest.mark.parametrize("warm_up", [True, False])
def test_flexmatch(warm_up):
    algorithm = algorithm_for("flexmatch", flexmatch={"threshold_warm_up": warm_up})
    latest, masked = {}, 0
    for step in map(RandomStep, range(25)):
        sigma = np.bincount(np.array(list(latest.values()), int), minlength=CLASSES)
        beta = sigma / max(*sigma, POOL - len(latest) if warm_up else 1)
        expected = pseudo_label_loss(step, 0.95 * beta / (2 - beta))
        assert loss_of(algorithm, step) == pytest.approx(expected, rel=1e-5)
        masked += expected != pseudo_label_loss(step, 0)
        for position, q in zip(step.unlabelled_positions.tolist(), step.p(WEAK), strict=True):
            if q.max() >= 0.95:
                latest[position] = q.argmax()
    assert masked > 5


def test_flexmatch_keeps_a_confident_label_when_its_example_comes_twice():
    algorithm, step = algorithm_for("flexmatch"), RandomStep(0)
    step.unlabelled_positions[:] = 7
    step.logits[WEAK][:] = 0
    step.logits[WEAK][3, 2] = 20
    loss_of(algorithm, step)
    assert algorithm.latest_labels.tolist() == [CLASSES] * 7 + [2] + [CLASSES] * (POOL - 8)


@pytest.mark.parametrize(("index", "ramp"), [(0, 0), (10, 0.25), (70, 1)])
def test_meanteacher(index, ramp):
    step = RandomStep(index)
    consistency = np.mean((step.p(SECOND_WEAK) - step.p("teacher")) ** 2)
    expected = step.entropy(LABELLED, step.labels).mean() + 50 * ramp * consistency
    assert loss_of(algorithm_for("meanteacher"), step) == pytest.approx(expected)


def test_vat_on_a_linear_model_of_two_classes(write_study, workspace):
    """There the most harmful direction is that of the weights, so the loss has a closed form."""
    overrides = ("algorithms=vat", "per_algorithm.vat={epsilon: 0.5, ramp_up: 0}")
    trainer = trainer_for(write_study(), workspace, *overrides)
    trainer.network.encoder.stack = torch.nn.Identity()
    trainer.network.classifier = linear = torch.nn.Linear(2, 2)
    step = trainer.next_step()[1]
    targets = trainer.algorithm.targets(step)
    inputs, q = step.inputs(WEAK), targets.labels.detach()
    direction = trainer.algorithm.direction(step, inputs, q)
    normal = torch.nn.functional.normalize(linear.weight[0] - linear.weight[1], dim=0)
    torch.testing.assert_close((direction @ normal).abs(), torch.ones(6), atol=1e-3, rtol=0)
    p = linear(inputs.values + 0.5 * direction).softmax(1)
    expected = (q * (q / p).log()).sum(1).mean()
    torch.testing.assert_close(trainer.algorithm.unlabelled_loss(step, targets), expected)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("task", ["timm", "text", "audio"])
def test_vat_finds_a_harmful_direction_through_dropout(task, precision, write_study, workspace):
    trainer = trainer_for(
        write_study(task), workspace, "algorithms=vat", f"training.precision={precision}"
    )
    torch.nn.init.normal_(trainer.network.classifier.weight)
    step = trainer.next_step()[1]
    inputs, clean = step.inputs(WEAK), trainer.algorithm.targets(step).labels.detach()
    direction = trainer.algorithm.direction(step, inputs, clean)
    torch.testing.assert_close(direction.flatten(1).norm(dim=1), torch.ones(6))
    if inputs.mask is not None:
        assert not inputs.mask.all()
        assert not direction[~inputs.mask].any()

    def change(shift):
        moved = step.run(inputs + 0.02 * shift, noise="clean", exact=True).probabilities
        return (moved - clean).abs().sum()

    assert change(0 * direction) == 0
    assert change(direction) > 4 * change(direction * torch.randn_like(direction).sign())


def kl(p, q):
    return (p * np.log(p / q)).sum(1)


def test_entmin():
    step = RandomStep(0)
    entropy = -(step.p(WEAK) * np.log(step.p(WEAK))).sum(1).mean()
    expected = step.entropy(LABELLED, step.labels).mean() + 0.06 * entropy
    assert loss_of(algorithm_for("entmin"), step) == pytest.approx(expected)


@pytest.mark.parametrize("index", [0, 25, 60])
def test_olivers_form_is_one_mean_over_all_rows_with_a_gaussian_ramp(index):
    settings = {"weight": 20, "ramp_shape": "gaussian", "one_batch": True, "entropy_weight": 0.06}
    step = RandomStep(index)
    step.labels, step.logits[LABELLED] = step.labels[:5], step.logits[LABELLED][:5]
    w = 20 * math.exp(-5 * (1 - min(index / 40, 1)) ** 2)
    labelled = -np.log(step.p(LABELLED)[range(5), step.labels]).sum()
    consistency = ((step.p(SECOND_WEAK) - step.p(WEAK)) ** 2).mean(1).sum()
    entropy = -(step.p(WEAK) * np.log(step.p(WEAK))).sum()
    expected = (labelled + w * consistency + 0.06 * entropy) / (5 + BATCH)
    assert loss_of(algorithm_for("pimodel", pimodel=settings), step) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("algorithm", "sizes"),
    [("pseudolabel", [10]), ("pimodel", [6, 10]), ("meanteacher", [10]), ("vat", [6, 10, 6, 6])],
)
def test_olivers_form_shares_one_batch_norm_update(algorithm, sizes, write_study, workspace):
    study = write_study(
        "image", algorithms=algorithm, per_algorithm={algorithm: {"one_batch": True}}
    )
    trainer, seen = trainer_for(study, workspace), []
    norm = trainer.context.batch_norms[0]
    norm.register_forward_hook(lambda _, __, outputs: seen.append(len(outputs)))
    trainer.step()
    assert (seen, norm.num_batches_tracked) == (sizes, 1)


@pytest.mark.parametrize(
    ("annealing", "g"),
    [("off", 1), ("linear", 0.6), ("exp", math.exp(-2)), ("log", 1 - math.exp(-3))],
)
def test_uda(annealing, g):
    step = RandomStep(60)
    step.labels[:6] = step.logits[LABELLED][:6].argmax(1)
    q, labelled = step.p(WEAK), step.entropy(LABELLED, step.labels)
    counted = np.exp(-labelled) <= 0.25 + 0.75 * g
    assert annealing == "off" or 0 < counted.sum() < BATCH
    unlabelled = (q.max(1) >= 0.8) * -(sharpened(q, 0.4) * np.log(step.p(STRONG))).sum(1)
    expected = labelled[counted].mean() + unlabelled.mean()
    assert loss_of(algorithm_for("uda", uda={"annealing": annealing}), step) == pytest.approx(
        expected
    )


def test_refixmatch():
    step = RandomStep(0)
    soft = kl(sharpened(step.p(WEAK), 0.5), sharpened(step.p(STRONG), 0.5))
    expected = pseudo_label_loss(step, 0.95) + ((step.p(WEAK).max(1) < 0.95) * soft).mean()
    assert loss_of(algorithm_for("refixmatch"), step) == pytest.approx(expected)


def test_sequencematch():
    algorithm, flexmatch = algorithm_for("sequencematch"), algorithm_for("flexmatch")
    for step in map(RandomStep, range(25)):
        weak, medium, strong = (step.p(view) for view in (WEAK, MEDIUM, STRONG))
        chain = sum(
            kl(sharpened(p, 0.5), q) for p, q in [(weak, medium), (medium, strong), (weak, strong)]
        )
        mask = flexmatch.targets(step).weights.numpy()
        expected = loss_of(flexmatch, step) + (mask * chain).mean()
        assert loss_of(algorithm, step) == pytest.approx(expected, rel=1e-5)
    assert not mask.all()


def test_sequencematchs_medium_view_gets_no_gradient_from_being_a_target():
    step = RandomStep(0)
    expected = (step.p(MEDIUM) - sharpened(step.p(WEAK), 0.5)) / BATCH
    found = gradient_at(MEDIUM, "sequence", algorithm_for("sequencematch"), step)
    np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize(("quantile", "cap"), [(None, 1), (0.8, 1), (None, 0.6)])
def test_freematchs_thresholds(quantile, cap):
    settings = {"decay": 0.8, "quantile": quantile, "cap": cap}
    algorithm = algorithm_for("freematch", freematch=settings)
    tau, mean = 0.25, np.full(CLASSES, 0.25)
    for step in map(RandomStep, range(20)):
        q = step.p(WEAK)
        confidence = np.quantile(q.max(1), quantile) if quantile else q.max(1).mean()
        tau, mean = min(cap, 0.8 * tau + 0.2 * confidence), 0.8 * mean + 0.2 * q.mean(0)
        admitted = q.max(1) >= (tau * mean / mean.max())[q.argmax(1)]
        assert algorithm.targets(step).weights.tolist() == admitted.tolist()


def test_dash_keeps_usbs_schedule_and_shortens_it_with_the_run():
    def dash(steps):
        task = Task(10, torch.arange(10), POOL, 8, 8, Training(steps=steps))
        return build_algorithm(Registry().resolve("dash", {}), task)

    first = 1.0001 * math.log(10)
    bounds = [dash(204_800).bound(index) for index in (10_239, 10_240, 204_799)]
    assert bounds == pytest.approx([first, first / 1.27, 0.05])
    assert dash(1000).bound(999) == dash(102_400).bound(102_399)
    assert (dash(204_800).prelude_steps(), dash(1000).prelude_steps()) == (2048, 20)


def test_dashs_prelude_is_supervised_and_the_schedule_then_restarts(write_study, workspace):
    dash, supervised = (
        trainer_for(write_study(algorithms=name), workspace, "training.steps=150")
        for name in ("dash", "supervised")
    )
    prelude = [dash.step() for _ in range(3)]
    assert [each.scalars for each in prelude] == [supervised.step().scalars for _ in range(3)]
    following = dash.step()
    assert following.learning_rate == prelude[0].learning_rate
    assert "unlabelled_loss" in following.scalars
    assert dash.total_steps == 153


def test_simmatchs_bank_moves_by_momentum_and_keeps_unit_vectors(write_study, workspace):
    trainer = trainer_for(write_study(algorithms="simmatch"), workspace)
    expected, (_, step) = trainer.algorithm.bank.clone(), trainer.next_step()
    latest = F.normalize(trainer.network.head("embedding", step[LABELLED].features)).detach()
    for position, embedding in zip(step.labelled_positions, latest, strict=True):
        blend = 0.7 * expected[position] + 0.3 * embedding
        expected[position] = blend / blend.norm()
    trainer.step()
    torch.testing.assert_close(trainer.algorithm.bank, expected)


@pytest.mark.parametrize(("task", "features"), [("image", False), ("text", True)])
def test_mixmatch_blends_in_one_pass_or_blends_features(task, features, write_study, workspace):
    study = write_study(task, algorithms="mixmatch", per_algorithm={"mixmatch": {"ramp_up": 0}})
    trainer = trainer_for(study, workspace)
    torch.nn.init.normal_(trainer.network.classifier.weight)
    (_, step), network, views = trainer.next_step(), trainer.network, (LABELLED, WEAK, SECOND_WEAK)
    guess = (step[WEAK].probabilities + step[SECOND_WEAK].probabilities).numpy() / 2
    labels = torch.tensor(np.concatenate([np.eye(3)[step.labels], *[sharpened(guess, 0.5)] * 2]))
    generator = step.generator("mixup")
    share, order = generator.beta(0.5, 0.5), generator.permutation(16)
    share = max(share, 1 - share)
    rows = torch.cat([step[v].features if features else step.inputs(v).values for v in views])
    rows, labels = (share * each + (1 - share) * each[order] for each in (rows, labels))
    p = (network.classifier(rows) if features else network(Inputs(rows)).logits).softmax(1)
    expected = -(labels * p.log())[:4].sum(1).mean() + 10 * ((labels - p)[4:] ** 2).mean()
    assert trainer.step().scalars["loss"].item() == pytest.approx(expected.item(), rel=1e-4)


@pytest.mark.parametrize("lowest", [None, 1])
def test_multimatch(lowest):
    settings = {"epoch": 5, "decay": 0.8, "lowest_cut_off": lowest}
    algorithm = algorithm_for("multimatch", multimatch=settings)
    network = Network(torch.nn.Identity(), torch.nn.Linear(CLASSES, CLASSES))
    algorithm.attach(network)
    for member in network.classifier:
        member.weight.data = torch.eye(CLASSES) + 0.4 * torch.randn(CLASSES, CLASSES)
    margins, latest = np.zeros((3, POOL, CLASSES)), np.full((3, POOL), -1)
    cut_offs, tau, mean = np.zeros((3, CLASSES)), np.full(3, 0.25), np.full((3, CLASSES), 0.25)
    weights_seen = set()

    for step in map(RandomStep, range(25)):
        step.network, rows = network, step.unlabelled_positions.tolist()
        z = {
            v: [m(step.logits[v]).detach().double() for m in network.classifier]
            for v in step.logits
        }
        expected = sum(F.cross_entropy(each, step.labels).item() for each in z[LABELLED])
        sure, gamma = [], 0.997 / (1 + step.index // 5)
        for head, logits in enumerate(z[WEAK]):
            for row, own in zip(rows, logits.numpy(), strict=True):
                margin = [own[c] - np.delete(own, c).max() for c in range(CLASSES)]
                margins[head, row] = gamma * np.array(margin) + (1 - gamma) * margins[head, row]
                latest[head, row] = own.argmax()
            q = logits.softmax(1).numpy()
            tau[head] = 0.8 * tau[head] + 0.2 * q.max(1).mean()
            mean[head] = 0.8 * mean[head] + 0.2 * q.mean(0)
            sure.append(q.max(1) >= tau[head] * (mean[head] / mean[head].max())[q.argmax(1)])
        for head in range(3):
            teachers = [other for other in range(3) if other != head]
            for place, row in enumerate(rows):
                votes = [(latest[j, row], margins[j, row, latest[j, row]]) for j in teachers]
                passed = [label for label, margin in votes if margin >= cut_offs[head, label]]
                weight = {1: 3, 2: 1}[len(passed)] if len(set(passed)) == 1 else 0
                weight *= step.index >= 5 and any(sure[j][place] for j in teachers)
                weights_seen.add(weight)
                if weight:
                    expected -= (
                        weight * z[STRONG][head][place].log_softmax(0)[passed[0]].item() / BATCH
                    )
            if step.index % 5 == 4:
                for c in range(CLASSES):
                    pooled = margins[teachers][:, (latest[teachers] == c).all(0), c]
                    cut_offs[head, c] = np.quantile(pooled, 0.05) if pooled.size else 0
                cut_offs[head] = cut_offs[head].clip(min=lowest)
        with torch.no_grad():
            assert loss_of(algorithm, step) == pytest.approx(expected, rel=1e-4)
    assert weights_seen == {0, 1, 3}
    votes = torch.stack(z[WEAK]).mean(0).float()
    torch.testing.assert_close(network.classifier(step.logits[WEAK]), votes)
