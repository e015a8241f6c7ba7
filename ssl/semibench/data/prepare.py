"""Reading, decoding and storing a dataset, in one stream."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed

from semibench.common.errors import UserError
from semibench.common.files import build_sealed
from semibench.common.progress import progress_bar
from semibench.data.examples import Example, Member
from semibench.data.sources.decode import Decoder, typical_side
from semibench.data.sources.download import download
from semibench.data.sources.readers import content_digest, inferred_columns, read
from semibench.data.store_writer import write_store
from semibench.data.subsampling import DROPPED, counted, draw_sample, sampled
from semibench.study import plugins
from semibench.study.plan import Plan
from semibench.study.settings.dataset import DatasetSpec
from semibench.study.workspace import Workspace

# Enough for a task to outweigh the cost of sending it to another process.
EXAMPLES_PER_TASK = {"image": 128, "audio": 8}
# Results wait in memory until they are written, so only so many tasks are handed out at a time.
TASKS_PER_WORKER = 8


def prepare_planned(dataset: DatasetSpec, plan: Plan, workspace: Workspace, threads: int) -> Path:
    """Prepare a plan's dataset from wherever it lies, and return its store."""
    store = workspace.store(dataset)
    if not store.exists():
        plugins.load_planned(plan.plugins)
        if dataset.downloads:
            source = download(dataset, workspace, plan.execution.mirror) / (dataset.path or "")
        else:
            source = Path(plan.locations[dataset.content] if dataset.content else "")
        prepare(dataset, source, store, threads)
    return store


def prepare(dataset: DatasetSpec, source: Path, store: Path, threads: int = 1) -> None:
    """Decode the dataset at `source` into the folder `store`, unless that exists."""

    def fill(folder: Path) -> None:
        examples = counted(read(dataset, source), dataset)
        total = sum((dataset.expected or {}).values()) or None
        if dataset.sample:
            bar = progress_bar(f"reading {dataset.name}", total, " examples", examples)
            fates = draw_sample(bar, dataset)
            examples, total = sampled(read(dataset, source), fates), int(np.sum(fates != DROPPED))
        decoded = _decoded(examples, dataset, source, threads)
        bar = progress_bar(f"preparing {dataset.name}", total, " examples", decoded)
        write_store(dataset, iter(bar), folder, inferred_columns(dataset, source))
        if dataset.content and content_digest(dataset, source) != dataset.content:
            raise UserError(f"{source} changed after the study was planned; run it again")

    build_sealed(store, fill)


def _decoded(
    examples: Iterator[Example], dataset: DatasetSpec, source: Path, threads: int
) -> Iterator[Example]:
    size = EXAMPLES_PER_TASK.get(dataset.modality, 1)
    head = list(itertools.islice(examples, size * TASKS_PER_WORKER))
    from_files = any(isinstance(each.source, Path | Member) for each in head)
    side = dataset.image_size
    if dataset.modality == "image" and from_files and not side:
        files = [e.source for e in read(dataset, source) if isinstance(e.source, Path | Member)]
        side = typical_side(files[:: max(1, len(files) // 200)])
    few = len(head) < size * TASKS_PER_WORKER
    examples = itertools.chain(head, examples)
    decoder = Decoder(
        dataset.modality, side, compress=dataset.compress, substitute=dataset.substitute
    )
    if few or dataset.modality == "text" or not (from_files or side):
        yield from (_decode(example, decoder) for example in examples)
        return
    # In processes, since Python's share of decoding small images would keep threads waiting.
    with Parallel(threads, return_as="generator", batch_size=1, max_nbytes=None) as parallel:
        for tasks in itertools.batched(
            itertools.batched(examples, size), threads * TASKS_PER_WORKER
        ):
            results = parallel(delayed(_decode_all)(task, decoder) for task in tasks)
            yield from itertools.chain.from_iterable(results)


def _decode_all(examples: Iterable[Example], decoder: Decoder) -> list[Example]:
    return [_decode(example, decoder) for example in examples]


def _decode(example: Example, decoder: Decoder) -> Example:
    row = decoder(example.source)
    return example if row is example.source else dataclasses.replace(example, source=row)
