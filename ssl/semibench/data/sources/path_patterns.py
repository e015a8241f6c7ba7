"""Reading files whose paths say their part and their label."""

import dataclasses
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from semibench.common.errors import UserError
from semibench.data.examples import PARTS, Example, Part, locate
from semibench.data.sources.folders import visible_files
from semibench.study.settings.dataset import Modality
from semibench.study.settings.reader_layouts import FileLayout


def read_files(root: Path, layout: FileLayout, modality: Modality) -> Iterator[Example]:
    """Examples in the order of their names as strings. A name is the matched end of the path."""
    patterns = {
        part: re.compile(f"(?:^|(?<=/))(?:{pattern})$")
        for part in ("skip", "test", "validation", "train")
        if (pattern := getattr(layout, part))
    }
    listed = {
        tuple(line.strip().split("/")[-2:]): part
        for part, name in layout.lists.items()
        for line in locate(root, name).read_text(encoding="utf-8-sig").splitlines()
    }
    examples = []
    for path, file in visible_files(root, modality).items():
        matches = ((part, pattern.search(path)) for part, pattern in patterns.items())
        part, match = next(((part, match) for part, match in matches if match), ("skip", None))
        if part == "train":
            part = listed.get(tuple(path.split("/")[-2:]), part)
        if match and part != "skip":
            examples.append(Example(match[0], PARTS[part], match["label"], file))
    if not examples:
        raise UserError(f"no file in {root} has a path that ends like {layout.train}")
    examples.sort(key=lambda example: (example.name, example.part))
    return _divided(examples, layout.shares) if layout.shares else iter(examples)


def _divided(examples: list[Example], shares: tuple[float, float, float]) -> Iterator[Example]:
    sizes = Counter(example.label for example in examples if example.part is Part.TRAIN)
    seen: Counter[str | None] = Counter()
    for example in examples:
        if example.part is Part.TRAIN:
            seen[example.label] += 1
            # The margin keeps 0.7 + 0.15 of 100 from falling short of 85.
            reach = seen[example.label] / sizes[example.label] - 1e-9
            part = Part((reach > shares[0]) + (reach > shares[0] + shares[1]))
            example = dataclasses.replace(example, part=part)
        yield example
