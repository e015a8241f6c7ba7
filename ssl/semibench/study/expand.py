"""Expanding a study's grids into a plan."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from semibench.common.errors import UserError, look_up, unknown
from semibench.study import catalogue
from semibench.study.plan import Cell, Chapter, Plan
from semibench.study.precedence import dataset_name
from semibench.study.resolver import Resolver
from semibench.study.run_specs import RunCollector
from semibench.study.settings.exhibit import Benchmark, Literature, Trend
from semibench.study.study_file import Grid, StudyTree, read_study


def expand(file: Path, overrides: Sequence[str], resolver: Resolver) -> Plan:
    study_tree = read_study(file, overrides)
    plugins = resolver.load_plugins(study_tree.plugins)
    collector = RunCollector(resolver)
    _check_names(study_tree)
    cells = [
        cell
        for grid in study_tree.grids.values()
        for cell in _cells(grid, study_tree, collector, resolver)
    ]
    if not cells:
        raise UserError("no run is left; check `only` and `skip`")
    parts = {cell.part for cell in cells}
    chapters = [each for each in study_tree.chapters.values() if parts.intersection(each.parts)]
    _check_exhibits(chapters, study_tree.grids, resolver.algorithm_names())
    return Plan(
        name=study_tree.study.name,
        description=study_tree.study.description,
        overrides=tuple(study_tree.changes),
        options=tuple(study_tree.options),
        files=tuple(map(str, study_tree.files)),
        execution=study_tree.study.execution,
        chapters=tuple(chapters),
        cells=tuple(cells),
        runs=collector.runs,
        gpus=collector.gpus,
        locations=resolver.locations,
        plugins=plugins,
    )


def _cells(
    grid: Grid, study_tree: StudyTree, collector: RunCollector, resolver: Resolver
) -> Iterator[Cell]:
    only, name = set(study_tree.study.only), grid.part.name
    parts = {
        part
        for each in only & study_tree.chapters.keys()
        for part in study_tree.chapters[each].parts
    }
    datasets = only - study_tree.chapters.keys()
    if parts and name not in parts:
        return
    cells: dict[tuple[object, ...], Cell] = {}
    by_point: dict[str, set[str]] = defaultdict(set)
    for point in grid.points():
        if datasets and dataset_name(point.layers) not in datasets:
            continue
        config = collector.task(point.layers)
        for algorithm in collector.algorithms(point.algorithms, point.task.skip):
            for labels, run in collector.add(config, algorithm, grid.part.seeds):
                cell = Cell(
                    part=name,
                    protocol=config.protocol,
                    dataset=run.dataset.name,
                    labels=labels,
                    backbone=run.backbone.name,
                    variant=", ".join(filter(None, [point.task.name, point.sweep_name])),
                    algorithm=run.algorithm_name,
                    base=resolver.improved_by(algorithm),
                    seed=run.seed,
                    run=run.key,
                    task=point.task.name or "",
                    swept=point.swept,
                )
                place = (cell.dataset, labels, cell.backbone, cell.variant, algorithm, cell.seed)
                if cells.setdefault(place, cell) != cell:
                    raise UserError(f"two tasks on {cell.dataset} look alike; give each a `name`")
                by_point[point.sweep_name].add(run.key)
    _check_sweep(by_point)
    yield from cells.values()


def _check_sweep(by_point: Mapping[str, set[str]]) -> None:
    """Otherwise one set of runs would be reported under two settings."""
    first_with: dict[frozenset[str], str] = {}
    for point, keys in by_point.items():
        if (other := first_with.setdefault(frozenset(keys), point)) != point:
            raise UserError(
                f"sweep: {other} and {point} give the same runs; nothing reads that key"
            )


def _check_names(study_tree: StudyTree) -> None:
    """A misspelt dataset would otherwise be passed over in silence."""
    points = [point for grid in study_tree.grids.values() for point in grid.points()]
    used = {dataset_name(point.layers) for point in points}
    for name in set(study_tree.study.only) - used - study_tree.chapters.keys():
        raise unknown("part or dataset in `only`", name, [*used, *study_tree.chapters])
    known = used | catalogue.entries("datasets").keys()
    mentioned = {
        n for each in points for layer in each.layers for n in layer.get("per_dataset", ())
    }
    for name in mentioned - known:
        raise unknown("dataset in per_dataset", name, known)


def _check_exhibits(
    chapters: Sequence[Chapter], grids: Mapping[str, Grid], algorithms: Sequence[str]
) -> None:
    names = set()
    for chapter in chapters:
        for exhibit in chapter.exhibits:
            if exhibit.name in names:
                raise UserError(f"two exhibits are named {exhibit.name}")
            names.add(exhibit.name)
            shown = [look_up("part", name, grids).part for name in exhibit.of or chapter.parts]
            if isinstance(exhibit, Benchmark | Literature) and exhibit.published:
                file = "results" if isinstance(exhibit, Benchmark) else "literature"
                look_up("published table", exhibit.published, catalogue.published(file))
            if isinstance(exhibit, Trend):
                for part in shown:
                    look_up("swept key", exhibit.x, {"labels": None, **part.sweep})
                    numbers = (
                        v for v in part.sweep.get(exhibit.x, ()) if isinstance(v, int | float)
                    )
                    if exhibit.log and min(numbers, default=1) <= 0:
                        raise UserError(f"{exhibit.name}: `log` needs a positive {exhibit.x}")
            for named in filter(None, (getattr(exhibit, k, None) for k in ("algorithm", "versus"))):
                look_up(f"algorithm in {exhibit.name}", named, dict.fromkeys(algorithms))
