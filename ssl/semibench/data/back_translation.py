"""Back-translating a dataset's training texts, in blocks that are seeded and saved one by one."""

import json
import shutil
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

from semibench.common.files import build_sealed, lock, verified_digest, write_json
from semibench.common.progress import progress_bar
from semibench.data.examples import training_rows
from semibench.data.store import Column, Rows, read_truth, translation_column
from semibench.data.store_writer import ColumnWriter
from semibench.study.settings.derived_data import Translation

# A block is sorted by length, so a larger one wastes less on padding and loses more on a crash.
TEXTS_PER_BLOCK = 1024

# Takes texts, the route's number and the block's, and gives the paraphrases.
Paraphraser = Callable[[Sequence[str], int, int], list[str]]


class Blocks:
    """A dataset's texts in blocks. Any process may translate any block, with the same result."""

    def __init__(self, spec: Translation, store: Path, folder: Path) -> None:
        self._spec, self._folder = spec, folder
        self._texts = Column.open(store, "inputs")
        rows = training_rows(read_truth(store).parts)
        self.texts = len(spec.routes) * len(rows)
        starts = range(0, len(rows), TEXTS_PER_BLOCK)
        self._blocks: list[Rows] = [rows[at : at + TEXTS_PER_BLOCK] for at in starts]
        # Named after the data, so that blocks of a store that was since remade are never mixed in.
        self._unfinished = folder.with_name(f".{folder.name}.{verified_digest(store)[:12]}")

    def translate(self, paraphrase: Paraphraser, shard: int = 0, shards: int = 1) -> None:
        """Translate every `shards`-th block from number `shard` on, unless it is done already."""
        blocks = list(enumerate(self._blocks))[shard::shards]
        total = len(self._spec.routes) * sum(len(rows) for _, rows in blocks)
        with progress_bar(f"translating {self._spec.dataset.name}", total, " texts") as bar:
            for route in range(len(self._spec.routes)):
                for number, rows in blocks:
                    file = self._file(route, number)
                    if self._folder.exists():
                        return
                    with lock(file):
                        if not file.exists():
                            texts = [self._texts.text(row) for row in rows]
                            write_json(file, paraphrase(texts, route, number))
                    bar.update(len(rows))

    def join(self) -> None:
        """Write a column per route. Rows that are not for training stay empty."""

        def fill(partial: Path) -> None:
            for route in range(len(self._spec.routes)):
                with closing(ColumnWriter(partial, translation_column(route))) as column:
                    for number, rows in enumerate(self._blocks):
                        texts = json.loads(self._file(route, number).read_bytes())
                        for row, text in zip(rows, texts, strict=True):
                            column.pad_to(row)
                            column.append(text or self._texts.text(row))
                    column.pad_to(len(self._texts))

        build_sealed(self._folder, fill)
        shutil.rmtree(self._unfinished, ignore_errors=True)

    def _file(self, route: int, block: int) -> Path:
        return self._unfinished / f"{route}-{block}.json"
