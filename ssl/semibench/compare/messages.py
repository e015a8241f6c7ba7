"""What a comparison chose and found, in the words that the terminal and the report share."""

from collections.abc import Iterator, Sequence

import numpy as np

from semibench.compare.candidates import Candidate
from semibench.compare.comparison import Outcome
from semibench.compare.extractor import Extractor
from semibench.compare.user_dataset import Collection
from semibench.data.sources.table_columns import listed
from semibench.study.settings.augmentation import AudioSettings, TextSettings

HEADLINES = {
    "helps": "Unlabelled data helps.",
    "hurts": "Unlabelled data hurts.",
    "cannot tell": "Cannot tell whether unlabelled data helps.",
}
# A skewed pool can do as much, but a model that has lost a class looks the same.
RARELY_PREDICTED = 0.1


def chosen(extractor: Extractor, candidates: Sequence[Candidate]) -> Iterator[str]:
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


def finding(outcome: Outcome) -> Iterator[str]:
    judgement, trial = outcome.judgement, outcome.test or outcome.validation
    gain, margin = judgement.gain, judgement.margin
    where = "test examples" if outcome.test else "labelled examples, by cross-validation"
    yield HEADLINES[judgement.verdict]
    yield (
        f"On {judgement.examples:,} {where}, {judgement.contender} errs on "
        f"{trial.error(judgement.contender):.1f}% and {judgement.baseline} on "
        f"{trial.error(judgement.baseline):.1f}%: a gain of {gain:+.1f} points, with the 95% "
        f"interval {gain - margin:+.1f} to {gain + margin:+.1f}."
    )
    if judgement.more_labels:
        kind = "labelled test examples" if outcome.test else "labels"
        yield f"About {judgement.more_labels:,} more {kind} would settle it."
    elif judgement.verdict == "cannot tell":
        yield "Any difference is small."
    yield f"The recommended model is {judgement.recommended}."


def cautions(outcome: Outcome, collection: Collection) -> Iterator[str]:
    items = collection.items
    if outcome.duplicates:
        extra = sum(len(each) - 1 for each in outcome.duplicates)
        labels = ({items[row].label for row in each} - {None} for each in outcome.duplicates)
        conflicts = sum(len(each) > 1 for each in labels)
        yield f"Duplicates: {extra:,} of the examples repeat another, exactly or nearly." + (
            f" In {conflicts:,} of the cases, the copies have different labels."
            if conflicts
            else ""
        )
    if outcome.test_copies:
        yield (
            f"{outcome.test_copies:,} of the test examples are unused, because the training data "
            "has a copy of them, or their group."
        )
    if share := outcome.strangers.share:
        yield (
            f"Roughly {round(10 * share) * 10}% of the unlabelled examples look like none of the "
            "classes. The model gives them one of its labels all the same."
        )
    counts = np.array(list(collection.counts.values()))
    predicted = np.bincount(outcome.probabilities[outcome.pool].argmax(1), minlength=len(counts))
    expected = len(outcome.pool) * counts / counts.sum()
    is_rare = (predicted < RARELY_PREDICTED * expected) & (RARELY_PREDICTED * expected > 1)
    if is_rare.any():
        names = [name for name, rare in zip(collection.counts, is_rare, strict=True) if rare]
        yield f"Hardly any unlabelled example is predicted to be {listed(names)}."
