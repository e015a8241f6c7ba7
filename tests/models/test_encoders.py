import json
import shutil

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers

from helpers import trainer_for
from semibench.common.errors import UserError
from semibench.data.batches import Inputs, pad_to
from semibench.models.fetch import fetch
from semibench.workflow.planning import make_plan

TASKS = ["features", "image", "wrn", "timm", "vit", "text", "audio"]


@torch.no_grad()
def features(trainer, rows):
    network = trainer.network.eval()
    return network(network.encoder.embed(trainer.context.views.plain(np.array(rows)))).features


def assert_rows_are_independent(trainer):
    together = features(trainer, range(12))
    alone = torch.cat([features(trainer, [row]) for row in range(12)])
    assert together.shape == (12, trainer.network.encoder.width)
    assert (together[0] - together[1]).abs().max() > 1e-3
    torch.testing.assert_close(alone, together, atol=1e-4, rtol=1e-3)


def assert_layers_hold_each_weight_once(network):
    grouped = [id(weight) for layer in network.layers() for weight in layer]
    assert sorted(grouped) == sorted(map(id, network.parameters()))


@pytest.mark.parametrize("task", TASKS)
def test_a_prediction_does_not_depend_on_its_batch(task, write_study, workspace):
    trainer = trainer_for(write_study(task), workspace)
    trainer.step()
    assert_rows_are_independent(trainer)
    rows = np.arange(45)[::-1].copy()
    alone = torch.cat([trainer.predict(rows[place : place + 1]) for place in range(0, 45, 4)])
    torch.testing.assert_close(alone, trainer.predict(rows)[::4])


@pytest.mark.parametrize("task", TASKS)
def test_every_backbone_trains_in_bfloat16(task, write_study, workspace):
    full, half = (
        trainer_for(write_study(task), workspace, f"training.precision={precision}")
        for precision in ("float32", "bfloat16")
    )
    assert_layers_hold_each_weight_once(half.network)
    losses = [trainer.step().scalars["loss"].item() for trainer in (full, half)]
    assert losses[1] != losses[0]
    assert losses[1] == pytest.approx(losses[0], abs=0.03)


@pytest.mark.parametrize(
    ("task", "expected"),
    [
        (
            "timm",
            {
                "pos_embed": 3,
                "patch_embed.proj.weight": 3,
                "blocks.0.mlp.fc1.bias": 2,
                "norm.weight": 1,
            },
        ),
        (
            "text",
            {"embeddings.word_embeddings.weight": 3, "encoder.layer.1.output.dense.weight": 1},
        ),
        (
            "audio",
            {"feature_projection.projection.weight": 3, "encoder.layers.0.layer_norm.bias": 2},
        ),
    ],
)
def test_learning_rates_fall_towards_the_input(task, expected, write_study, workspace):
    overrides = ("training.layer_decay=0.5", "training.learning_rate=1")
    trainer = trainer_for(write_study(task), workspace, *overrides)
    groups = {w: group for group in trainer.optimiser.param_groups for w in group["params"]}
    assert groups[trainer.network.classifier.weight]["lr"] == 1
    for name, distance in expected.items():
        group = groups[trainer.network.encoder.model.get_parameter(name)]
        assert group["lr"] == 0.5**distance
        assert (group["weight_decay"] == 0) == name.endswith(("pos_embed", "bias", "norm.weight"))


def test_frozen_layers_stay_as_they_are(write_study, workspace):
    trainer = trainer_for(write_study("text"), workspace, "training.frozen_layers=2")
    before = [[weight.clone() for weight in layer] for layer in trainer.network.layers()]
    trainer.step()
    pairs = zip(before, trainer.network.layers(), strict=True)
    assert [all(map(torch.equal, old, new, strict=True)) for old, new in pairs] == [
        True,
        True,
        False,
        False,
    ]


@torch.no_grad()
def test_audio_features_are_the_librarys_mean_over_real_frames(write_study, workspace, samples):
    trainer, rows = trainer_for(write_study("audio"), workspace, "audio.seconds=0.4"), np.arange(4)
    batch, folder = trainer.context.views.plain(rows), samples / "wav2vec2"
    model = transformers.AutoModel.from_pretrained(folder)
    extractor = transformers.AutoFeatureExtractor.from_pretrained(folder)
    for padded, real, found in zip(batch.values, batch.mask, features(trainer, rows), strict=True):
        clip = extractor(
            padded[real].numpy(), sampling_rate=16000, return_tensors="pt"
        ).input_values
        frames = model(clip).last_hidden_state.shape[1]
        states = model(pad_to(clip, len(padded))).last_hidden_state[0]
        torch.testing.assert_close(found, states[:frames].mean(0), atol=1e-4, rtol=1e-3)


@torch.no_grad()
def test_image_features_are_the_librarys(write_study, workspace, samples):
    encoder = trainer_for(write_study("vit"), workspace).network.encoder.eval()
    images = torch.randint(256, (3, 3, 32, 32), dtype=torch.uint8)
    processor = transformers.ViTImageProcessor.from_pretrained(samples / "vit")
    model = transformers.AutoModel.from_pretrained(samples / "vit")
    expected = model(**processor(images, return_tensors="pt")).last_hidden_state[:, 0]
    torch.testing.assert_close(encoder(encoder.embed(Inputs(images))), expected, atol=1e-4, rtol=0)


def test_audio_is_masked_in_training_as_the_library_would(write_study, workspace):
    encoder = trainer_for(write_study("audio"), workspace).network.encoder
    encoder.model.config.update({"mask_feature_prob": 0.3, "mask_feature_length": 2})
    states = torch.randn(3, 40, 16)
    np.random.seed(0)
    ours = encoder._mask_spans(states)
    np.random.seed(0)
    encoder.model.config.apply_spec_augment = True
    assert ours.equal(encoder.model._mask_hidden_states(states.clone()))
    assert not ours.equal(states)


def test_most_of_a_short_clip_is_left_unmasked(write_study, workspace):
    encoder = trainer_for(write_study("audio"), workspace).network.encoder
    states = torch.randn(8, 24, 16)
    masked = [(encoder._mask_spans(states) != states).float().mean() for _ in range(50)]
    assert np.mean(masked) < 0.15


def test_clips_shorter_than_a_time_mask_can_train(write_study, workspace):
    overrides = ("audio.seconds=0.1", "backbone.arguments.mask_time_length=40")
    assert (
        trainer_for(write_study("audio"), workspace, *overrides).step().scalars["loss"].isfinite()
    )


def test_a_checkpoint_that_lacks_weights_is_refused(write_study, workspace, samples, tmp_path):
    model = shutil.copytree(samples / "bert", tmp_path / "bert")
    weights = safetensors.torch.load_file(model / "model.safetensors")
    del weights["encoder.layer.1.output.dense.weight"]
    safetensors.torch.save_file(weights, model / "model.safetensors")
    study, path = write_study("text"), f"backbone.weights.path={model}"
    with pytest.raises(UserError, match=r"lacks 1 weights, such as encoder\.layer\.1"):
        trainer_for(study, workspace, path)
    allowed = "backbone.missing_weights=['encoder.layer.1.*']"
    assert trainer_for(study, workspace, path, allowed).step().scalars["loss"].isfinite()


def test_a_checkpoint_of_another_size_is_refused(write_study, workspace, samples, tmp_path):
    model = shutil.copytree(samples / "bert", tmp_path / "bert")
    study, path = write_study("text"), f"backbone.weights.path={model}"
    config = json.loads((model / "config.json").read_text())
    for change, message in [
        ({"intermediate_size": 8}, "has another shape for 6 weights"),
        ({"num_hidden_layers": 1}, r"has a surplus of 16 weights, such as encoder\.layer\.1"),
    ]:
        (model / "config.json").write_text(json.dumps(config | change))
        with pytest.raises(UserError, match=message):
            trainer_for(study, workspace, path)
    assert trainer_for(study, workspace, "backbone.arguments.num_hidden_layers=1").step()


def test_wrong_models_and_arguments_are_refused(write_study, workspace, samples):
    with pytest.raises(UserError, match="not an encoder of raw text"):
        trainer_for(write_study("text"), workspace, f"backbone.weights.path={samples / 'vit'}")
    with pytest.raises(UserError, match="did you mean 'num_hidden_layers'"):
        trainer_for(write_study("text"), workspace, "backbone.arguments.num_hidden_layer=1")


def test_no_kernels_come_from_the_hub(write_study, workspace):
    assert not trainer_for(write_study("text"), workspace).network.encoder.model.use_kernels


def test_code_in_a_model_folder_never_runs(write_study, workspace, samples, tmp_path):
    model = shutil.copytree(samples / "bert", tmp_path / "bert")
    (model / "custom.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    config = json.loads((model / "config.json").read_text())
    config |= {"model_type": "custom", "auto_map": {"AutoConfig": "custom.Config"}}
    (model / "config.json").write_text(json.dumps(config))
    with pytest.raises(ValueError, match="custom code"):
        trainer_for(write_study("text"), workspace, f"backbone.weights.path={model}")
    assert not (tmp_path / "ran").exists()


@pytest.mark.hub
@pytest.mark.parametrize(
    ("task", "repository", "layers"),
    [
        ("image", "timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k", 13),
        ("image", "timm/resnet18.a1_in1k", 9),
        ("image", "dinov2_small", 13),
        ("image", "microsoft/resnet-50", 5),
        ("text", "sentence-transformers/all-MiniLM-L6-v2", 7),
        ("text", "distilbert/distilbert-base-uncased", 7),
        ("text", "bert_base_uncased", 13),
        ("text", "roberta", 13),
        ("audio", "wav2vec2_base", 13),
    ],
)
def test_pretrained_backbones(task, repository, layers, write_study, workspace):
    study = write_study(
        task, backbone={"name": repository, "image_size": 56 if task == "image" else None}
    )
    (weights,) = make_plan(study).remote_weights.values()
    fetch(weights, workspace)
    trainer = trainer_for(study, workspace, "training.ema=0")
    assert len(trainer.network.encoder.layers()) == layers
    assert_layers_hold_each_weight_once(trainer.network)
    assert_rows_are_independent(trainer)
    trainer.network.train()
    assert trainer.step().scalars["loss"].item() == pytest.approx(np.log(3), abs=0.2)
    shutil.rmtree(workspace.weights(weights))
