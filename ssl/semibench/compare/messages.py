"""What a comparison chose and found, in the words that the terminal and the report share."""

from collections.abc import Iterator, Sequence

import numpy as np

from semibench.common.errors import listed
from semibench.compare.candidates import Candidate
from semibench.compare.comparison import Comparison
from semibench.compare.user_dataset import UserDataset
from semibench.study.settings.augmentation import AudioSettings, TextSettings
from semibench.training.extractor import FeatureExtractor

HEADLINES = {
    "helps": "Unlabelled data helps.",
    "hurts": "Unlabelled data hurts.",
    "cannot tell": "Cannot tell whether unlabelled data helps.",
}
# Of the expected count. So few may mean a skewed pool, or a model that has lost the class.
RARELY_PREDICTED = 0.1


def chosen(extractor: FeatureExtractor, candidates: Sequence[Candidate]) -> Iterator[str]:
    backbone, views = extractor.preprocessing.backbone, extractor.preprocessing.views
    if backbone:
        seen = "the central square of each image"
        if isinstance(views, TextSettings):
            seen = f"the first {views.max_tokens} tokens of each text"
        elif isinstance(views, AudioSettings):
            seen = f"the first {views.seconds:g} s of each clip"
        place = f"{extractor.hardware.name} in {extractor.hardware.precision}"
        yield f"The backbone is {backbone.name}, on {place}. It sees {seen}."
    yield f"Candidates: {', '.join(map(str, candidates))}."


def finding(comparison: Comparison) -> Iterator[str]:
    verdict, held_out = comparison.verdict, comparison.test or comparison.validation
    gain, margin = verdict.gain, verdict.margin
    where = "test examples" if comparison.test else "labelled examples, by cross-validation"
    yield HEADLINES[verdict.verdict]
    yield (
        f"On {verdict.examples:,} {where}, {verdict.contender} has an error of "
        f"{held_out.error(verdict.contender):.1f}% and {verdict.baseline} of "
        f"{held_out.error(verdict.baseline):.1f}%: a gain of {gain:+.1f} points, with the 95% "
        f"interval {gain - margin:+.1f} to {gain + margin:+.1f}."
    )
    if verdict.more_labels:
        kind = "labelled test examples" if comparison.test else "labels"
        yield f"About {verdict.more_labels:,} more {kind} would settle it."
    elif verdict.verdict == "cannot tell":
        yield "Any difference is small."
    yield f"The recommended model is {verdict.recommended}."


def warnings_for(comparison: Comparison, dataset: UserDataset) -> Iterator[str]:
    examples = dataset.examples
    if comparison.duplicates:
        extra = sum(len(each) - 1 for each in comparison.duplicates)
        labels = ({examples[row].label for row in each} - {None} for each in comparison.duplicates)
        conflicts = sum(len(each) > 1 for each in labels)
        yield f"Duplicates: {extra:,} examples are copies or near copies of another." + (
            f" In {conflicts:,} of the cases, the copies have different labels."
            if conflicts
            else ""
        )
    if comparison.test_copies:
        yield (
            f"{comparison.test_copies:,} test examples are left out, because the training data "
            "has a copy of them or other examples of their group."
        )
    if share := comparison.outliers.share:
        yield (
            f"Roughly {round(10 * share) * 10}% of the unlabelled examples look like none of the "
            "classes. The model gives them one of its labels all the same."
        )
    counts = np.array(list(dataset.counts.values()))
    predicted = np.bincount(
        comparison.probabilities[comparison.pool].argmax(1), minlength=len(counts)
    )
    expected = len(comparison.pool) * counts / counts.sum()
    is_rare = (predicted < RARELY_PREDICTED * expected) & (RARELY_PREDICTED * expected > 1)
    if is_rare.any():
        names = [name for name, rare in zip(dataset.counts, is_rare, strict=True) if rare]
        yield f"Hardly any unlabelled example is predicted to be {listed(names)}."
