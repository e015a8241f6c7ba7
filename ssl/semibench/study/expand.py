"""Expanding a study's grids into a plan."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from semibench.common.errors import UserError, look_up, unknown
from semibench.study import catalogue
from semibench.study.plan import Cell, Chapter, Plan
from semibench.study.resolver import AlgorithmRegistry, Resolver
from semibench.study.run_specs import RunCollector
from semibench.study.settings.exhibit import Benchmark, Literature, Trend
from semibench.study.study_file import Grid, ParsedStudy


def expand(study: ParsedStudy, registry: AlgorithmRegistry, resolver: Resolver) -> Plan:
    _check_dataset_names(study)
    only, collector = set(study.settings.only), RunCollector(registry, resolver)
    chosen = {part for name in only & study.chapters.keys() for part in study.chapters[name].parts}
    cells = [
        cell
        for name, grid in study.grids.items()
        if name in chosen or not chosen
        for cell in _cells(grid, only - study.chapters.keys(), collector)
    ]
    if not cells:
        raise UserError("no run is left; check `only` and `skip`")
    parts = {cell.part for cell in cells}
    chapters = [each for each in study.chapters.values() if parts.intersection(each.parts)]
    _check_exhibits(chapters, study.grids, registry)
    return Plan(
        name=study.settings.name,
        description=study.settings.description,
        overrides=tuple(study.overrides),
        options=tuple(study.options),
        files=tuple(map(str, study.files)),
        execution=study.settings.execution,
        chapters=tuple(chapters),
        cells=tuple(cells),
        runs=collector.runs,
        gpus=collector.gpus,
        locations=resolver.locations,
        plugins=resolver.plugins,
    )


def _cells(grid: Grid, only_datasets: set[str], collector: RunCollector) -> Iterable[Cell]:
    cells: dict[tuple[object, ...], Cell] = {}
    runs_by_sweep: dict[str, set[str]] = defaultdict(set)
    for point in grid.points():
        if only_datasets and point.dataset not in only_datasets:
            continue
        config = collector.task(point.layers)
        for algorithm in collector.algorithms(point.algorithms, point.task.skip):
            for labels, run in collector.add(config, algorithm, grid.part.seeds):
                cell = Cell(
                    part=grid.part.name,
                    protocol=str(config.merged.protocol),
                    dataset=run.dataset.name,
                    labels=labels,
                    backbone=run.backbone.name,
                    variant=", ".join(filter(None, [point.task.name, point.sweep_name])),
                    algorithm=run.algorithm_name,
                    base=collector.registry.improved_by(algorithm),
                    seed=run.seed,
                    run=run.key,
                    task=point.task.name or "",
                    swept=point.swept,
                )
                place = (cell.dataset, labels, cell.backbone, cell.variant, algorithm, cell.seed)
                if cells.setdefault(place, cell) != cell:
                    raise UserError(
                        f"two tasks on {cell.dataset} would share a table row; give each a `name`"
                    )
                runs_by_sweep[point.sweep_name].add(run.key)
    _check_sweep(runs_by_sweep)
    return cells.values()


def _check_sweep(runs_by_sweep: Mapping[str, set[str]]) -> None:
    """Refuse a sweep that changes nothing, since the same runs would be reported twice."""
    first_with: dict[frozenset[str], str] = {}
    for values, keys in runs_by_sweep.items():
        if (other := first_with.setdefault(frozenset(keys), values)) != values:
            raise UserError(f"sweep: {other} and {values} give the same runs; none uses that key")


def _check_dataset_names(study: ParsedStudy) -> None:
    """Refuse a misspelt name in `only` or `per_dataset`, which would otherwise be ignored."""
    points = [point for grid in study.grids.values() for point in grid.points()]
    used = {point.dataset for point in points}
    for name in set(study.settings.only) - used - study.chapters.keys():
        raise unknown("part or dataset in `only`", name, [*used, *study.chapters])
    known = used | catalogue.entries("datasets").keys()
    mentioned = {n for p in points for layer in p.layers for n in layer.get("per_dataset", ())}
    for name in mentioned - known:
        raise unknown("dataset in per_dataset", name, known)


def _check_exhibits(
    chapters: Sequence[Chapter], grids: Mapping[str, Grid], registry: AlgorithmRegistry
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
                    values = look_up("swept key", exhibit.x, {"labels": [], **part.sweep})
                    if exhibit.log and any(isinstance(v, int | float) and v <= 0 for v in values):
                        raise UserError(f"{exhibit.name}: `log` needs a positive {exhibit.x}")
            for named in filter(None, (getattr(exhibit, k, None) for k in ("algorithm", "versus"))):
                look_up(f"algorithm in {exhibit.name}", named, registry.names)
