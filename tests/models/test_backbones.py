"""The catalogue's backbones: their sizes, their released checkpoints, and their pretraining."""

import argparse
import collections
import shutil

import numpy as np
import pytest
import safetensors.torch
import timm
import torch
import torch.nn.functional as F
import transformers
from timm.data import ImageNetInfo

from helpers import trainer_for
from natives import Touches
from pending_jobs import worked_off
from semibench.augment.views import LABELLED
from semibench.common.errors import UserError
from semibench.data.batches import Inputs
from semibench.data.store import Manifest
from semibench.models.fetch import fetch
from semibench.models.network import Network, build_classifier, build_encoder
from semibench.models.shake_shake import shake
from semibench.study import catalogue
from semibench.training.optimiser import rate_factor
from semibench.workflow.pending import find_pending_jobs
from semibench.workflow.planning import make_plan


def network_of(spec, side, weights=None):
    described = {"compressed": False, "counts": {}, "test_copies": 0}
    data = Manifest(
        modality="image", classes=list("0123456789"), shape=(3, side, side), **described
    )
    encoder = build_encoder(spec, data, weights)
    head = build_classifier(spec.head, encoder.width, len(data.classes), bool(weights))
    return Network(encoder, head)


def size_of(module):
    return sum(weight.numel() for weight in module.parameters())


@pytest.mark.parametrize(
    ("name", "side", "size", "map_side"),
    [
        ("wrn_28_2", 32, 1_467_610, 8),
        ("wrn_28_8", 32, pytest.approx(23.4e6, rel=0.005), 8),
        ("wrn_37_2", 96, pytest.approx(5.93e6, rel=0.005), 6),
        ("shake_shake", 32, pytest.approx(26.2e6, rel=0.005), 8),
        ("resnet50", 224, 25_557_032 - 990 * 2049, None),
    ],
)
def test_networks_from_scratch_have_their_published_size(name, side, size, map_side):
    with torch.device("meta"):  # shapes without arithmetic
        network = network_of(catalogue.backbone({"name": name}, {}), side)
        output = network(Inputs(torch.empty(2, 3, side, side)))
    assert size_of(network) == size
    output.logits.sum().backward()
    assert all(weight.grad is not None for weight in network.parameters())
    if map_side:
        assert output.unpooled.shape[2:].numel() == network.encoder.map_area == map_side**2


def test_shaking_blends_by_one_weight_forward_and_another_back():
    first = torch.ones(2000, 1, 1, 1, requires_grad=True)
    second = torch.zeros(2000, 1, 1, 1, requires_grad=True)
    blend = shake(first, second)
    blend.sum().backward()
    torch.testing.assert_close(first.grad + second.grad, first.detach())
    forward, backward = blend.detach().flatten(), first.grad.flatten()
    for weights in (forward, backward):
        assert np.quantile(weights, [0, 0.25, 1]) == pytest.approx([0, 0.25, 1], abs=0.03)
    assert abs(np.corrcoef(forward, backward)[0, 1]) < 0.08


def released(server, workspace, name, weights, **settings):
    """The catalogue's backbone, fetched from a checkpoint laid out as USB's are."""
    saved = {f"module.{key}": value for key, value in weights.items()}
    saved |= {"module.head.weight": torch.zeros(1000, 8), "module.mlp.0.weight": torch.zeros(8)}
    extras = {"args": argparse.Namespace(lr=np.float64(1)), "trap": Touches(server.folder / "ran")}
    extras["optimizer"] = {"state": collections.defaultdict(dict, {0: {"step": 1}})}
    torch.save({"model": saved, "epoch": 299} | extras, server.folder / "vit.pth")
    source = {"weights": {"download": {"url": f"{server.url}/vit.pth"}}}
    spec = catalogue.backbone({"name": name} | source | settings, {})
    fetch(spec.weights, workspace)
    assert not (server.folder / "ran").exists()
    return network_of(spec, 32, workspace.weights(spec.weights))


@pytest.mark.parametrize(
    ("name", "side", "patch", "width", "size"),
    [
        ("vit_tiny_patch2_32", 32, 2, 192, 5_390_784),
        ("vit_small_patch2_32", 32, 2, 384, 21_398_400),
        ("vit_small_patch16_224", 224, 16, 384, 21_665_664),
        ("vit_base_patch16_96", 96, 16, 768, 85_675_776),
    ],
)
def test_usbs_vits_have_their_published_size(name, side, patch, width, size):
    with torch.device("meta"):
        encoder = network_of(catalogue.backbone({"name": name}, {}), 32).encoder
    assert (size_of(encoder), encoder.size, encoder.width) == (size, side, width)
    assert len(encoder.state_dict()) == 150
    assert encoder.model.patch_embed.patch_size == (patch, patch)
    assert encoder.model.blocks[0].attn.num_heads == width // 64


@pytest.mark.parametrize(
    ("name", "side", "patch"), [("vit_small_patch2_32", 32, 2), ("vit_base_patch16_96", 96, 16)]
)
def test_usbs_vits_load_from_their_checkpoints(server, workspace, name, side, patch):
    width = 24
    shape = {"patch_size": patch, "embed_dim": width, "depth": 2, "num_heads": 2}
    original = timm.models.VisionTransformer(224 if side == 96 else side, num_classes=0, **shape)
    weights = original.state_dict()
    encoder = released(server, workspace, name, weights, arguments=shape).encoder.eval()
    if side == 96:
        token, grid = weights["pos_embed"].split([1, 196], dim=1)
        grid = F.interpolate(grid.mT.reshape(1, width, 14, 14), 6, mode="bicubic")
        original.pos_embed.data = torch.cat([token, grid.flatten(2).mT], 1)
        original.patch_embed.set_input_size(96)
    images = torch.randn(1, 3, side, side)
    with torch.no_grad():
        torch.testing.assert_close(encoder(Inputs(images)), original.eval()(images))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"patch_size": 4}, "another shape for 1 weights, such as patch_embed.proj.weight"),
        ({"depth": 1}, "lacks 12 weights, such as blocks.1"),
        ({"depth": 3}, "a surplus of 12 weights, such as blocks.2"),
    ],
)
def test_another_models_checkpoint_is_refused(server, workspace, change, message):
    shape = {"patch_size": 2, "embed_dim": 12, "depth": 2, "num_heads": 2}
    weights = timm.models.VisionTransformer(32, num_classes=0, **shape | change).state_dict()
    with pytest.raises(UserError, match=message):
        released(server, workspace, "vit_small_patch2_32", weights, arguments=shape)


def test_a_file_that_is_no_checkpoint_is_refused(server, workspace):
    torch.save(
        Touches(server.folder / "ran"),
        server.folder / "a.pth",
        _use_new_zipfile_serialization=False,
    )
    (server.folder / "b.pth").write_text("error code: 1020")
    for name in ("a.pth", "b.pth"):
        source = {"weights": {"download": {"url": f"{server.url}/{name}"}}}
        with pytest.raises(UserError, match="not a checkpoint of plain tensors"):
            fetch(
                catalogue.backbone({"name": "vit_tiny_patch2_32"} | source, {}).weights, workspace
            )
    assert not (server.folder / "ran").exists()

    torch.save({"weight": torch.zeros(999)}, server.folder / "b.pth")
    weights = catalogue.backbone({"name": "vit_tiny_patch2_32"} | source, {}).weights
    own_copy = workspace.raw("backbones") / "b.pth"
    own_copy.write_bytes((server.folder / "b.pth").read_bytes()[:2000])
    with pytest.raises(UserError, match="incomplete or damaged"):
        fetch(weights, workspace)
    own_copy.unlink()
    fetch(weights, workspace)


def test_swin_takes_32_pixels_with_its_224_pixel_weights(write_study, workspace, tmp_path):
    narrow = {"embed_dim": 12, "depths": (2, 2, 2, 2)}
    original = timm.create_model("swin_small_patch4_window7_224.ms_in1k", **narrow)
    timm.models.save_for_hf(original, tmp_path / "swin", model_args=narrow, safe_serialization=True)
    plan = make_plan("usb-further", ["only=[usb-swin, eurosat]"])
    (backbone,) = {run.backbone.id: run.backbone for run in plan.runs.values()}.values()
    backbone = backbone.model_dump() | {"weights": {"path": str(tmp_path / "swin")}}
    trainer = trainer_for(write_study("image", backbone=backbone), workspace, "training.ema=0")
    name = "layers.2.blocks.1.attn.qkv.weight"
    assert trainer.network.encoder.model.get_parameter(name).equal(original.get_parameter(name))
    assert trainer.step().scalars["loss"].isfinite()


def test_hubert_trains(write_study, workspace, tmp_path):
    config = transformers.HubertConfig(hidden_size=48, intermediate_size=8, conv_dim=7 * [4])
    transformers.HubertModel(config).save_pretrained(tmp_path / "hubert")
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(tmp_path / "hubert")
    backbone = {"name": "hubert_base", "weights": {"path": str(tmp_path / "hubert")}}
    trainer = trainer_for(write_study("audio", backbone=backbone), workspace, "training.ema=0")
    assert len(trainer.network.layers()) == 14
    assert trainer.step().scalars["loss"].isfinite()


def test_the_classes_left_out_of_imagenet_are_those_like_cifar10s():
    plan = make_plan("oliver", ["only=oliver-baselines", "seeds=0"])
    parents = [run for run in plan.runs.values() if run.dataset.name == "imagenet32"]
    assert [len(run.split.options.left_out) for run in parents] == [0, 252]
    info = ImageNetInfo()
    wordnet_ids = sorted(info.label_names())
    left_out = {
        info.label_name_to_description(wordnet_ids[n]).split(",")[0]
        for n in parents[1].split.options.left_out
    }
    assert left_out > {"cock", "airliner", "sports car", "tabby", "beagle", "bullfrog", "fireboat"}
    assert left_out.isdisjoint({"horse cart", "kit fox", "goldfish", "dumbbell"})
    assert {run.whitening.dataset.name for run in parents} == {"cifar10"}


@pytest.fixture
def transfer(write_study, tasks):
    training = {"steps": 30, "labelled_batch": 8, "evaluations": 1}
    task = {"protocol": "scratch", "dataset": tasks["image"]["dataset"], "training": training}
    pretraining = task | {"split": {"without": 0}, "backbone": {"head": "mlp"}}
    execution = {"device": "cpu", "keep_weights": False}
    return write_study("image", pretraining=pretraining, seeds=[0, 1], execution=execution)


def test_runs_start_from_the_encoder_that_pretraining_left(transfer, workspace):
    plan = make_plan(transfer)
    parent, *children = plan.runs
    assert [plan.runs[key].pretraining for key in children] == [parent, parent]
    jobs = find_pending_jobs(plan, workspace, parallel_jobs=1).jobs["train"]
    (first, _), (_, second) = jobs.items()
    assert second.arguments == tuple(children)
    assert ("train", first) in second.needs

    worked_off(plan, workspace)
    assert [workspace.run(key).weights_file.exists() for key in plan.runs] == [True, False, False]
    saved = safetensors.torch.load_file(workspace.run(parent).weights_file)
    assert saved["classifier.3.weight"].shape[0] == 2
    network = trainer_for(transfer, workspace, "seeds=2").network
    assert all(saved[f"encoder.{k}"].equal(v) for k, v in network.encoder.state_dict().items())
    assert network.classifier.weight.shape[0] == 3

    shutil.rmtree(workspace.run(parent).path)
    assert not find_pending_jobs(plan, workspace, parallel_jobs=1).jobs


def test_only_the_pretraining_section_changes_the_pretraining(transfer):
    before, finer, longer = (
        list(make_plan(transfer, each).runs)
        for each in ([], ["training.steps=9"], ["pretraining.training.steps=9"])
    )
    assert (finer[0] == before[0], finer[1] == before[1]) == (True, False)
    assert not set(longer) & set(before)


def test_pretraining_on_the_tasks_dataset_holds_out_what_the_task_does(transfer):
    parent, *_ = make_plan(transfer, ["split={test: 0.4, validation: 6}"]).runs.values()
    assert (parent.split.options.test, parent.split.options.validation) == (0.4, 6)
    with pytest.raises(UserError, match="leave out the task's classes"):
        make_plan(transfer, ["pretraining.split.without=[]"])


@pytest.mark.parametrize("backbone", ["wrn_28_2_imagenet32", "wrn_28_8_imagenet32"])
@pytest.mark.parametrize("dataset", ["cifar10", "svhn"])
def test_pretraining_whitens_exactly_when_its_fine_tuning_does(dataset, backbone):
    overrides = [f"only=[oliver-main, {dataset}]", f"backbone={backbone}"]
    parent, child, *_ = make_plan("oliver", overrides).runs.values()
    assert (parent.whitening, parent.views.whiten) == (child.whitening, dataset == "cifar10")


@pytest.mark.parametrize("mixing", ["mixup", "cutmix"])
def test_mixed_images_get_labels_in_the_same_proportions(write_study, workspace, mixing):
    settings = {"supervised": {mixing: 1, "label_smoothing": 0.1}}
    study = write_study("timm", algorithms="supervised", per_algorithm=settings)
    trainer, shares = trainer_for(study, workspace), []
    for trainer.steps_done in range(6):
        algorithm, step = trainer.next_step()
        images, run, seen = step.inputs(LABELLED).values, step.run, []
        step.run = lambda inputs, run=run, seen=seen, **how: (
            seen.extend([inputs.values, run(inputs, **how)]) or seen[1]
        )
        loss = algorithm.labelled_loss(step)
        mixed, output = seen
        moved, whole = mixed - images, images.flip(0) - images
        share = (moved[whole != 0] / whole[whole != 0]).mean()
        labels = F.one_hot(step.labels, 3).float()
        expected = F.cross_entropy(
            output.logits, labels.lerp(labels.flip(0), share), label_smoothing=0.1
        )
        assert loss.item() == pytest.approx(expected.item(), abs=2e-3)
        shares.append(share)
    assert np.ptp(shares) > 0.2


def test_usbs_pretraining_recipe_learns_with_lamb(write_study, workspace):
    training = {"steps": 60, "labelled_batch": 12, "evaluations": 1, "precision": "float32"}
    study = write_study(
        "timm", protocol="usb-pretraining", algorithms="supervised", labels="all", training=training
    )
    trainer = trainer_for(study, workspace)
    assert type(trainer.optimiser).__name__ == "Lamb"
    losses = [trainer.step().scalars["loss"].item() for _ in range(60)]
    assert np.mean(losses[-15:]) < np.mean(losses[:5]) - 0.1
    factors = [rate_factor(step, trainer.training) for step in (0, 2, 32, 60)]
    assert factors == pytest.approx([0, 0.5, 0.5, 0], abs=0.01)


def test_pixels_are_normalised_as_in_pretraining(write_study):
    imagenet = (0.485, 0.456, 0.406)
    assert (
        timm.get_pretrained_cfg(
            catalogue.entries("backbones")["vit_base_patch16_96"]["architecture"]
        ).mean
        == imagenet
    )
    plan = make_plan(write_study("image", backbone="vit_small_patch2_32_imagenet32"))
    assert {run.views.mean for run in plan.runs.values()} == {imagenet}


def test_a_timm_model_that_does_not_group_its_layers_trains(write_study, workspace):
    backbone = {
        "name": "pool",
        "family": "timm",
        "architecture": "poolformer_s12",
        "image_size": 32,
    }
    assert (
        trainer_for(write_study("image", backbone=backbone), workspace).step().scalars["loss"] > 0
    )
