"""The papers' studies resolve to the papers' settings, and have a run for each published cell."""

import math

import pytest

from semibench.study import catalogue
from semibench.training.optimiser import rate_factor
from semibench.workflow.planning import make_plan


@pytest.fixture(scope="module")
def plan(tmp_path_factory):
    file = tmp_path_factory.mktemp("papers") / "all.yaml"
    file.write_text("include: [papers, imbalanced, open-set]")
    return make_plan(str(file))


@pytest.fixture(scope="module")
def run(plan):
    def first(part, dataset, algorithm="fixmatch", **more):
        wanted = {"part": part, "dataset": dataset, "algorithm": algorithm} | more
        cell = next(c for c in plan.cells if all(getattr(c, k) == v for k, v in wanted.items()))
        return plan.runs[cell.run]

    return first


def settings(run):
    return run.algorithm[0].settings


def test_every_published_cell_has_its_runs(plan):
    shown = {
        exhibit.published: chapter.parts
        for chapter in plan.chapters
        for exhibit in chapter.exhibits
        if exhibit.kind == "benchmark"
    }
    assert shown.keys() == catalogue.published("results").keys()
    for table, rows in catalogue.published("results").items():
        seeds = {}
        for cell in plan.cells:
            if cell.part in shown[table]:
                row = (
                    (cell.algorithm, cell.task)
                    if table == "imbalanced"
                    else (cell.task or cell.algorithm, "")
                )
                place = (cell.dataset, str(cell.labels), *row)
                seeds.setdefault(place, []).append(cell.backbone)
        for row in rows:
            if row["algorithm"] in ("freematch", "softmatch"):  # added to the sheet after USB
                continue
            backbones = seeds[row["dataset"], row["labels"], row["algorithm"], row["variant"]]
            assert len(backbones) == (5 if table.startswith("oliver") else 3)
            assert backbones[0].startswith(row["backbone"])


def test_every_table_and_figure_is_there(plan):
    names = {exhibit.name for chapter in plan.chapters for exhibit in chapter.exhibits}
    usb = [f"table{n}" for n in (1, 5, 6, 7, 8, 9, 11, 12, 13, 14)] + [f"figure{n}" for n in "1235"]
    oliver = [f"table{n}" for n in "1235"] + [f"figure{n}" for n in "1234567"]
    assert names >= {f"usb-{name}" for name in usb} | {f"oliver-{name}" for name in oliver}


@pytest.mark.parametrize(
    ("part", "dataset", "labels", "pool", "rate", "decay", "size"),
    [
        ("usb-cv", "cifar100", [200, 400], (50_000, 0, 10_000), 5e-4, 0.5, 32),
        ("usb-cv", "stl10", [40, 100], (105_000, 0, 8_000), 1e-4, 0.95, 96),
        ("usb-cv", "eurosat", [20, 40], (21_600, 0, 5_400), 5e-5, 1, 32),
        ("usb-cv", "tissuemnist", [80, 400], (165_466, 0, 47_280), 5e-5, 0.95, 32),
        ("usb-cv", "semi_aves", [5959], (5959 + 26_640, 0, 8_000), 1e-3, 0.65, 224),
        ("usb-nlp", "imdb", [20, 100], (23_000, 2_000, 25_000), 5e-5, 0.75, 2),
        ("usb-nlp", "ag_news", [40, 200], (100_000, 10_000, 7_600), 5e-5, 0.65, 4),
        ("usb-nlp", "amazon_review", [250, 1000], (250_000, 25_000, 65_000), 1e-5, 0.75, 5),
        ("usb-nlp", "yahoo_answers", [500, 2000], (500_000, 50_000, 60_000), 1e-4, 0.65, 10),
        ("usb-nlp", "yelp_review", [250, 1000], (250_000, 25_000, 50_000), 5e-5, 0.75, 5),
        ("usb-audio", "gtzan", [100, 400], (699, 150, 150), 2e-5, 1, 3),
        ("usb-audio", "urbansound8k", [100, 400], (7_079, 816, 837), 5e-5, 0.75, 4),
        ("usb-audio", "keyword_spotting", [50, 100], (18_538, 2_577, 2_567), 5e-5, 0.75, 1),
        ("usb-audio", "esc50", [250, 500], (1_200, 400, 400), 1e-4, 0.85, 5),
        ("usb-audio", "fsdnoisy18k", [1772], (1772 + 15_813, 0, 947), 5e-4, 0.75, 5),
    ],
)
def test_usbs_tasks(plan, run, part, dataset, labels, pool, rate, decay, size):
    """`size` is in pixels, classes or seconds."""
    spec = run(part, dataset)
    training, data, options = spec.training, spec.dataset, spec.split.options
    assert (
        sorted({c.labels for c in plan.cells if (c.part, c.dataset) == (part, dataset)}) == labels
    )
    assert (training.learning_rate, training.layer_decay, training.ema) == (rate, decay, 0)
    steps, batch, weight_decay = {
        "usb-cv": (204_800, 16, 5e-4),
        "usb-nlp": (102_400, 8, 5e-4),
        "usb-audio": (102_400, 8, 2e-5),
    }[part]
    assert (training.steps, training.weight_decay, training.optimiser) == (
        steps,
        weight_decay,
        "adamw",
    )
    assert training.labelled_batch == training.unlabelled_batch == batch
    assert training.steps / training.evaluations == 2048
    assert training.decay(0.999) == pytest.approx(0.999)
    factors = [rate_factor(step, training) for step in (2560, 5120, steps)]
    assert factors == pytest.approx([0.5, 1, 0.195], abs=1e-3)

    counts = data.expected | {name: size * count for name, count in (data.sample or {}).items()}
    validation = counts.get("validation", 0) if options.validation is None else options.validation
    assert (counts["train"] + counts.get("unlabelled", 0), validation, counts["test"]) == pool
    assert options.keep_copies
    assert options.shuffle_pool == (dataset in ("eurosat", "tissuemnist"))
    assert options.labelled_in_pool == (dataset not in ("semi_aves", "fsdnoisy18k"))
    if part == "usb-cv":
        assert spec.views.cropped(data.image_size or data.arrays.side) == size
        assert spec.backbone.image_size == size
    elif part == "usb-nlp":
        assert (spec.views.max_tokens, data.training_tail, spec.backbone.head) == (512, 1024, "mlp")
        routes = [[leg.repository[-5:] for leg in route] for route in spec.translation.routes]
        assert routes == [["en-de", "de-en"], ["en-ru", "ru-en"]]
        assert spec.translation.temperature == 0.9
    else:
        assert (spec.views.seconds, spec.backbone.head) == (size, "mlp")


@pytest.mark.parametrize(
    ("dataset", "padding", "vertical_flip", "operations", "first_mean"),
    [
        ("cifar100", 4, False, 14, 129.3 / 255),
        ("stl10", 12, False, 14, 112.4 / 255),
        ("eurosat", 4, True, 14, 0.5),
        ("tissuemnist", 1, True, 9, 0.5),
        ("semi_aves", 0, False, 14, 0.485),
    ],
)
def test_usbs_image_views(run, dataset, padding, vertical_flip, operations, first_mean):
    spec = run("usb-cv", dataset)
    views = spec.views
    assert views.shift * spec.backbone.image_size == padding
    assert (views.horizontal_flip, views.vertical_flip) == (True, vertical_flip)
    assert (len(views.operations), views.operations_per_view, views.cutout) == (operations, 3, 0.5)
    assert views.mean[0] == pytest.approx(first_mean, abs=1e-5)
    assert views.smallest_area == (0.08 if dataset == "semi_aves" else 1)


def test_usbs_algorithm_settings(plan, run):
    for cell in plan.cells:
        if cell.part in ("usb-cv", "usb-nlp", "usb-audio") and cell.seed == 0:
            spec, name = plan.runs[cell.run], cell.dataset
            assert spec.training.ema == (0.999 if cell.algorithm == "meanteacher" else 0)
            large = name in (
                "stl10",
                "semi_aves",
                "amazon_review",
                "yahoo_answers",
                "yelp_review",
                "fsdnoisy18k",
            )
            cold = name in ("cifar100", "stl10") or cell.part == "usb-nlp"
            expected = {
                "vat": {"entropy_weight": 0.06, "epsilon": 6},
                "uda": {"annealing": "off"},
                "mixmatch": {"weight": 10},
                "comatch": {
                    "bank_batches": 32 if cell.part == "usb-cv" else 128,
                    "contrastive_weight": 5 if name == "stl10" else 1,
                },
                "simmatch": {
                    "temperature": 0.1 if cold else 0.2,
                    "bank": "teacher" if large else "momentum",
                },
            }.get(cell.algorithm, {})
            assert settings(spec).items() >= expected.items(), cell
    assert run("usb-nlp", "imdb", "supervised").translation is None
    imagenet = run("usb-imagenet", "imagenet").training
    assert (imagenet.learning_rate, imagenet.weight_decay) == (1e-3, 0.05)
    assert imagenet.labelled_batch == imagenet.unlabelled_batch == 256


def test_the_classic_protocol(plan, run):
    even = ("pimodel", "pseudolabel", "meanteacher", "vat", "mixmatch", "remixmatch")
    for cell in plan.cells:
        if cell.part == "classic" and not cell.algorithm.endswith("supervised"):
            spec = plan.runs[cell.run]
            training = spec.training
            assert (training.steps, training.optimiser, training.ema) == (2**20, "sgd", 0.999)
            assert (training.learning_rate, training.labelled_batch) == (0.03, 64)
            assert training.unlabelled_batch == (64 if cell.algorithm in even else 448)
            assert training.weight_decay == (1e-3 if cell.dataset == "cifar100" else 5e-4)
            assert rate_factor(2**19, training) == pytest.approx(math.cos(7 * math.pi / 32))
            assert (spec.split.options.extra, spec.views.horizontal_flip) == ("train", True)
    weights = [
        settings(run("classic", each, "mixmatch"))["weight"]
        for each in ("cifar10", "cifar100", "svhn")
    ]
    assert weights == [75, 150, 100]


@pytest.mark.parametrize(
    ("algorithm", "rate", "expected"),
    [
        ("pimodel", 3e-4, {"weight": 20}),
        ("meanteacher", 4e-4, {"weight": 8, "decay": 0.95}),
        ("vat", 3e-3, {"weight": 0.3, "entropy_weight": 0}),
        ("vat_entmin", 3e-3, {"weight": 0.3, "entropy_weight": 0.06}),
        ("pseudolabel", 3e-3, {"weight": 1, "threshold": 0.95}),
        ("supervised", 3e-3, None),
    ],
)
@pytest.mark.parametrize("dataset", ["cifar10", "svhn"])
def test_olivers_protocol(run, dataset, algorithm, rate, expected):
    spec, cifar = run("oliver-main", dataset, algorithm), dataset == "cifar10"
    training, views, options = spec.training, spec.views, spec.split.options
    assert (training.steps, training.learning_rate, training.weight_decay) == (500_000, rate, 0)
    assert [rate_factor(step, training) for step in (0, 399_999, 400_000)] == [1, 1, 0.2]
    assert (training.labelled_batch, training.ema) == (50 if expected else 100, 0)
    assert (views.whiten, views.horizontal_flip, views.noise) == (cifar, cifar, 0.15 * cifar)
    assert (32 * views.shift, views.border) == (2, "reflect")
    assert (options.validation, options.extra) == (5000 if cifar else 7325, "unused")
    if expected:
        shared = {"ramp_up": 0.4, "ramp_shape": "gaussian", "one_batch": True}
        assert settings(spec).items() >= (expected | shared).items()
        assert (training.unlabelled_batch, options.labelled_in_pool) == (50, False)
        assert settings(spec).get("epsilon") in (None, 6 if cifar else 1)


def test_olivers_baselines_and_stress_tests(plan, run):
    shake = run("oliver-baselines", "cifar10", "supervised", task="shake_shake")
    training, views = shake.training, shake.views
    assert (training.learning_rate, training.weight_decay, training.schedule) == (
        0.025,
        0.0025,
        "cosine",
    )
    assert training.steps * training.labelled_batch == 1800 * 4000
    assert (32 * views.shift, views.border, 32 * views.erase) == (4, "black", 16)

    transfer = run("oliver-baselines", "cifar10", "supervised", task="transfer")
    rates = [
        transfer.training.learning_rate * rate_factor(s, transfer.training)
        for s in (299_999, 300_000)
    ]
    assert rates == pytest.approx([6e-4, 1.2e-4])
    parent = plan.runs[transfer.pretraining]
    assert (parent.split.options.validation, parent.training.steps) == (50_050, 500_000)
    assert (parent.views.shift, parent.views.noise, parent.views.horizontal_flip) == (0, 0, True)
    assert parent.whitening == transfer.whitening

    def swept(part, key):
        return sorted(
            {
                getattr(plan.runs[c.run].split.options, key) or 0
                for c in plan.cells
                if c.part == part
            }
        )

    assert swept("oliver-mismatch", "mismatch") == [0, 0.25, 0.5, 0.75, 1]
    assert swept("oliver-unlabelled", "unlabelled")[1:] == [10_000 * 2**n for n in range(6)] + [
        531_131
    ]
    baselines = {
        c.run for c in plan.cells if c.part == "oliver-unlabelled" and c.algorithm == "supervised"
    }
    assert baselines == {
        c.run
        for c in plan.cells
        if (c.part, c.dataset, c.algorithm) == ("oliver-main", "svhn", "supervised")
    }
