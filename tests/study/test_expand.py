import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from semibench.common.errors import UserError
from semibench.study import catalogue
from semibench.study.plan import Plan
from semibench.study.settings.training import Training
from semibench.workflow.planning import make_plan


def only_run(study, *overrides):
    (run,) = make_plan(study, overrides).runs.values()
    return run


@pytest.mark.parametrize("name", catalogue.entries("backbones"))
def test_shipped_backbones_are_valid(name):
    plan = make_plan("quickstart", ["algorithms=vat", "seeds=0", f"backbone={name}"])
    assert {run.backbone.name for run in plan.runs.values()} == {name}


def test_the_grid_has_every_combination(write_study):
    study = write_study(
        algorithms=["supervised", "fixmatch", "fullysupervised"],
        seeds=[0, 1],
        labels=[4, 8],
        sweep={"per_algorithm.fixmatch.threshold": [0.8, 0.9]},
    )
    plan = make_plan(study)
    assert len(plan.cells) == 3 * 2 * 2 * 2
    # The threshold does not touch the baselines, nor the label budget the fully supervised runs.
    names = [run.algorithm_name for run in plan.runs.values()]
    assert [names.count(n) for n in ("supervised", "fixmatch", "fullysupervised")] == [4, 8, 2]
    assert {cell.variant for cell in plan.cells} == {
        "per_algorithm.fixmatch.threshold=0.8",
        "per_algorithm.fixmatch.threshold=0.9",
    }


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("seed=1", "unknown key 'seed'; did you mean 'seeds'"),
        ("training.step=5", "training: unknown key 'step'; did you mean 'steps'"),
        ("algorithms=[FixMach]", "did you mean 'fixmatch'"),
        ("dataset=digit", "did you mean 'digits'"),
        ("backbone=wrn28_2", "did you mean 'wrn_28_2'"),
        ("backbone.widht=3", "did you mean 'width'"),
        ("backbone=timm/resnet18.a1_in1", "did you mean 'timm/resnet18.a1_in1k'"),
        ("protocol=finetuning", "did you mean 'finetune'"),
        ("training.optimiser=adam", "did you mean 'adamw'"),
        ("image.operations=[rotation]", "did you mean 'rotate'"),
        ("audio.second=1", "did you mean 'seconds'"),
        ("per_algorithm.fixmatch.treshold=0.5", "did you mean 'threshold'"),
        ("per_algorithm.vat.eps=1", "did you mean 'epsilon'"),
        ("per_algorithm.fixmatc.threshold=0.5", "did you mean 'fixmatch'"),
        ("per_algorithm.fixmatch.training.lr=1", "unknown key 'lr'"),
        ("per_algorithm.vat.training.step=1", "did you mean 'steps'"),
        ("sweep={trainng.steps: [1]}", "did you mean 'training'"),
        ("tasks=[{label: 4}]", "did you mean 'labels'"),
        ("execution.thread=2", "did you mean 'threads'"),
        ("training.steps=-1", "training.steps: Input should be greater than or equal to 0"),
        ("training.learning_rate=.nan", "finite"),
        ("labels=0", "labels: give a number of labelled examples or `all`, not 0"),
        ("per_algorithm.fixmatch_adsh.threshold=1", "under fixmatch and adsh"),
        ("per_algorithm.entmin.weight=1", "should be 0"),
        ("sweep={per_algorithm.vat.epsilon: [1, 2]}", "give the same runs"),
        ("only=two_moon", "did you mean 'two_moons'"),
        ("per_dataset.cifar-10.labels=4", "did you mean 'cifar10'"),
        ("per_modality.txt.labels=4", "did you mean 'text'"),
        ("split.mismatch=0.5", "leave some out with `without`"),
        ("image.noise=0.1", "needs `whiten`"),
        ("pretraining={protocol: scratch, dataset: digit}", "pretraining: unknown dataset"),
        (
            "exhibits=[{kind: trend, name: t, title: t, x: label, label: l}]",
            "did you mean 'labels'",
        ),
        (
            "exhibits=[{kind: benchmark, name: t, title: t, published: usb5}]",
            "did you mean 'usb-5'",
        ),
        ("exhibits=[{kind: trends, name: t, title: t}]", "did you mean 'trend'"),
        ("pretraining.protocol=oliver", "pretraining: name a `dataset`"),
        ("pretraining.training.stepz=5", "did you mean 'steps'"),
        ("split.mismatch_classes=2", "need a `mismatch`"),
        ("dataset.label_names=[a, b]", "needs the `first_label`"),
        ("usb_bundle=/", "none of the bundle's folders"),
        ("tuning.trials=3", "tuning.validation: this setting is required"),
        ("backbone=convnet", "convnet cannot read two_moons"),
        ("name=../elsewhere", "names a folder"),
        ("name=runs", "another `name`"),
        ("training.steps", "KEY=VALUE"),
        ("training.steps=[", "not valid YAML"),
    ],
)
def test_a_mistake_is_named_in_one_line(write_study, override, message):
    with pytest.raises(UserError) as raised:
        make_plan(write_study(), [override])
    assert message in str(raised.value)
    assert "\n" not in str(raised.value)


def test_an_unknown_study_suggests_the_nearest():
    with pytest.raises(UserError, match="did you mean 'quickstart'"):
        make_plan("quick-start")


def test_a_repeated_key_is_refused(tmp_path):
    (tmp_path / "twice.yaml").write_text("labels: 4\nlabels: 8\n")
    with pytest.raises(UserError, match="duplicate key"):
        make_plan(str(tmp_path / "twice.yaml"))


def test_tasks_that_would_share_a_table_row_need_names(write_study):
    first, second = {"training": {"steps": 1}}, {"training": {"steps": 2}}
    with pytest.raises(UserError, match="give each a `name`"):
        make_plan(write_study(tasks=[first, second]))
    plan = make_plan(write_study(tasks=[first | {"name": "a"}, second | {"name": "b"}]))
    assert [cell.variant for cell in plan.cells] == ["a", "b"]


def test_all_means_the_algorithms_that_train_less_those_skipped(write_study):
    plan = make_plan(write_study(algorithms="all", tasks=[{"skip": "vat"}]))
    names = [cell.algorithm for cell in plan.cells]
    assert set(names[:2]) == {"supervised", "fullysupervised"}
    assert "fixmatch" in names
    assert not {"vat", "linear_probe", "fixmatch_adsh", "openmatch"}.intersection(names)


def test_pretraining_on_the_tasks_own_dataset_holds_out_the_same_examples(write_study):
    pretraining = {"protocol": "scratch", "dataset": "digits", "split": {"without": "0-4"}}
    split = {"without": "5-9", "validation": 50, "test": 0.3}
    plan = make_plan(write_study(dataset="digits", split=split, pretraining=pretraining))
    options = plan.runs[plan.runs[plan.cells[0].run].pretraining].split.options
    assert (options.without, options.validation, options.test) == (("0-4",), 50, 0.3)


def test_per_dataset_overrides_per_modality_and_a_sweep_overrides_set(write_study):
    def steps(count):
        return {"training": {"steps": count}}

    layers = {"per_modality": {"features": steps(2)}, "per_dataset": {"two_moons": steps(3)}}
    assert only_run(write_study(per_modality=layers["per_modality"])).training.steps == 2
    assert only_run(write_study(**layers)).training.steps == 3
    swept = write_study(sweep={"training.steps": [5]})
    assert only_run(swept, "training={steps: 4}").training.steps == 5


def test_later_layers_win(write_study):
    study = write_study(
        algorithms="fixmatch_adsh",
        training={"steps": 1, "ema": 0.5, "labelled_batch": 7},
        per_algorithm={"fixmatch": {"threshold": 0.7, "training": {"ema": 0.25, "steps": 2}}},
        tasks=[{"training": {"steps": 3}}],
    )
    run = only_run(study)
    assert (run.training.steps, run.training.ema, run.training.labelled_batch) == (3, 0.25, 7)
    assert run.training.weight_decay == catalogue.protocol("scratch")["training"]["weight_decay"]
    assert run.algorithm[0].settings["threshold"] == 0.7
    assert only_run(study, "training.steps=4").training.steps == 4


@pytest.mark.parametrize(
    "override",
    [
        "seeds=1",
        "labels=8",
        "training.learning_rate=0.5",
        "training.precision=bfloat16",
        "backbone.width=17",
        "features.weak_noise=0.3",
        "split.validation=10",
        "dataset.version=2",
        "per_algorithm.fixmatch.threshold=0.5",
    ],
)
def test_what_decides_the_result_changes_the_id(write_study, override):
    assert only_run(write_study(), override).id != only_run(write_study()).id


@pytest.mark.parametrize(
    "override",
    [
        "name=other",
        "description=words",
        "execution.threads=2",
        "image.cutout=0.1",
        "per_algorithm.vat.epsilon=1",
        "per_algorithm.fixmatch.weight=1",
        "training.learning_rate=3e-3",
    ],
)
def test_nothing_else_changes_the_id(write_study, override):
    assert only_run(write_study(), override).id == only_run(write_study()).id


def test_an_algorithms_version_changes_the_id(write_study, monkeypatch):
    before = only_run(write_study()).id
    monkeypatch.setattr("semibench.algorithms.fixmatch.WeakToStrong.version", 2, raising=False)
    assert only_run(write_study()).id != before


def test_local_data_and_weights_count_by_content_not_place(write_study, samples, tmp_path):
    original = only_run(write_study("text"))
    assert str(samples) not in original.model_dump_json()
    table = Path(shutil.copy(samples / "texts.csv", tmp_path))
    model = Path(shutil.copytree(samples / "bert", tmp_path / "bert"))
    moved = (f"dataset.path={table}", f"backbone.weights.path={model}")
    assert only_run(write_study("text"), *moved).id == original.id

    table.write_text(table.read_text().replace(",cat,", ",dog,", 1))
    (model / "config.json").write_text((model / "config.json").read_text().replace("gelu", "relu"))
    changed = only_run(write_study("text"), *moved)
    assert changed.dataset.id != original.dataset.id
    assert changed.backbone.id != original.backbone.id


def test_paths_are_relative_to_the_study_file(write_study, tasks, samples, tmp_path):
    shutil.copytree(samples / "images", tmp_path / "pictures")
    plan = make_plan(write_study("image", dataset=tasks["image"]["dataset"] | {"path": "pictures"}))
    assert list(plan.locations.values()) == [str(tmp_path / "pictures")]


def test_shortening_a_run_shortens_its_horizons():
    assert Training(steps=204_800).decay(0.999) == pytest.approx(0.999)
    assert Training(steps=2048).decay(0.999) == pytest.approx(0.99)
    assert Training(steps=2048).interval(1024) == pytest.approx(102.4)


@given(st.integers(1, 10**6), st.floats(0, 0.99999))
def test_a_horizon_never_grows_nor_shrinks_to_noise(steps, stated):
    assert min(stated, 0.9) - 1e-9 <= Training(steps=steps).decay(stated) <= stated + 1e-9


def test_what_makes_no_sense_for_a_modality_is_left_out_or_refused(write_study):
    settings = only_run(write_study("text", algorithms="remixmatch")).algorithm[0].settings
    assert (settings["rotation_weight"], settings["mix_features"]) == (0, True)
    assert (
        only_run(write_study("image", algorithms="remixmatch"))
        .algorithm[0]
        .settings["rotation_weight"]
    )
    with pytest.raises(UserError, match="rotation_weight must be 0 for audio data"):
        only_run(
            write_study("audio", algorithms="crmatch"), "per_algorithm.crmatch.rotation_weight=1"
        )


def test_parts_override_their_study_which_overrides_what_it_includes(write_study, tmp_path):
    parts = [{"name": "own", "labels": 8, "algorithms": "vat"}, {"name": "inherited"}]
    write_study(parts=parts)
    (tmp_path / "outer.yaml").write_text("include: study.yaml\nseeds: [7]\nlabels: 10\n")

    def cells(study, *overrides):
        plan = make_plan(str(tmp_path / study), overrides)
        return [(cell.part, cell.labels, cell.algorithm, cell.seed) for cell in plan.cells]

    assert cells("study.yaml") == [("own", 8, "vat", 0), ("inherited", 6, "fixmatch", 0)]
    assert cells("outer.yaml") == [("own", 10, "vat", 7), ("inherited", 10, "fixmatch", 7)]
    assert cells("outer.yaml", "only=own", "labels=2", "algorithms=uda") == [("own", 2, "uda", 7)]
    (tmp_path / "outer.yaml").write_text("include: outer.yaml\n")
    with pytest.raises(UserError, match="includes itself"):
        cells("outer.yaml")


@pytest.mark.parametrize("name", catalogue.entries("studies"))
def test_any_shipped_study_can_be_shrunk_says_so_and_survives_json(name):
    shrinking = ["training.steps=3", "pretraining.training.steps=3", "seeds=0"]
    plan = make_plan(name, [*shrinking, "execution.threads=2"])
    swept = {cell.run for cell in plan.cells if "training.steps" in cell.swept}
    assert {run.training.steps for key, run in plan.runs.items() if key not in swept} == {3}
    assert list(plan.overrides) == shrinking
    # A run of each dataset and backbone, and one of each algorithm.
    kinds = {(run.dataset.id, run.backbone.id): run for run in plan.runs.values()}
    kinds |= {run.algorithm_name: run for run in plan.runs.values()}
    sample = plan.replace(runs={run.key: run for run in kinds.values()})
    restored = Plan.model_validate_json(sample.model_dump_json())
    assert [run.key for run in restored.runs.values()] == list(sample.runs)


def test_a_file_that_changes_a_published_study_says_so_too(tmp_path):
    file = tmp_path / "mine.yaml"
    for content, changes in [
        ("include: usb-cv\nexecution: {threads: 2}", ()),
        ("include: usb-cv\ntraining: {steps: 9}", ("training=…",)),
        (catalogue.study_file("usb-cv").read_text(), ("the settings of mine",)),
    ]:
        file.write_text(content)
        assert make_plan(str(file), ["only=eurosat"]).overrides == changes


def test_a_report_is_not_told_where_files_lie(write_study, samples):
    plan = make_plan(write_study("text"), [f"dataset={{path: {samples / 'texts.csv'}}}"])
    assert plan.overrides == ("dataset=…",)


def test_another_dataset_brings_what_the_protocol_says_of_it(write_study):
    study = write_study("image", protocol="usb", labels=20)
    run = only_run(study, "dataset=eurosat")
    assert (run.dataset.image_size, run.dataset.path, run.split.options.shuffle_pool) == (
        32,
        None,
        True,
    )
