"""The token-classification pipeline of a tagger whose labels are entity tags, such as "B-PER"."""

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from statistics import fmean
from typing import ClassVar, NamedTuple

from ..core.constants import JsonObject
from ..core.decoding import compute_softmax
from ..core.document import Document
from ..core.tokenization import WordSplitter
from ..heads.classification import OUTSIDE_TAG
from ..runtime.predictors.classification import TagPredictor
from .base import FOFEPipeline, Options, compute_word_spans

AGGREGATION_STRATEGIES = ("none", "simple", "first", "average", "max")


class TaggedWord(NamedTuple):
    """A word's character span, its most probable tag, and that tag's probability."""

    start: int
    end: int
    tag: str
    score: float

    @property
    def entity_type(self) -> str:
        return self.tag if self.tag == OUTSIDE_TAG else self.tag[2:]


class TaggedText(NamedTuple):
    text: str
    words: list[TaggedWord]


def _continues_group(previous: TaggedWord, word: TaggedWord, text: str) -> bool:
    """Whether `word` belongs to the same entity, or the same run of "O", as `previous`."""
    if word.entity_type != previous.entity_type:
        return False
    # The parts of a word such as "U.S." are one entity, whatever their prefixes.
    is_word_part = (
        word.start == previous.end and not text[word.start - 1 : word.start + 1].isalnum()
    )
    starts_entity = word.tag.startswith(("B-", "S-", "U-"))
    return is_word_part or not (starts_entity or previous.tag.startswith(("E-", "L-", "S-", "U-")))


def _group_words(words: Sequence[TaggedWord], text: str) -> Iterator[list[TaggedWord]]:
    group: list[TaggedWord] = []
    for word in words:
        if group and not _continues_group(group[-1], word, text):
            yield group
            group = []
        group.append(word)
    if group:
        yield group


class FOFETaggingPipeline(FOFEPipeline):
    """Finds whole entities in texts of any length, in the format of the span model's pipeline.

    Args:
        aggregation_strategy: with "none", each word is a result, with its tag as `entity`. The
            other stock strategies equal the default, since a word has one tag.
        ignore_labels: the entity types or tags to omit; by default "O".
        is_split_into_words: each text is a list of words. Offsets refer to the words joined by
            `delimiter`, a space by default.
    """

    postprocess_options: ClassVar[tuple[str, ...]] = ("aggregation_strategy", "ignore_labels")
    training_task = "tag"

    @cached_property
    def predictor(self) -> TagPredictor:
        return TagPredictor(self.backend)

    def _validate_options(self, options: Options) -> None:
        if (
            strategy := options.get("aggregation_strategy", "simple")
        ) not in AGGREGATION_STRATEGIES:
            raise ValueError(
                f"aggregation_strategy is {strategy!r}; expected one of "
                f"{', '.join(AGGREGATION_STRATEGIES)}"
            )

    def __call__(self, inputs: object, **options: object) -> object:
        # `evaluate.evaluator` passes a list type of its own, and expects a tag for every word.
        if type(inputs).__module__.startswith("evaluate."):
            options["aggregation_strategy"] = "none"
        return super().__call__(inputs, **options)

    def preprocess(
        self, text: str | Sequence[str], is_split_into_words: bool = False, delimiter: str = " "
    ) -> Document:
        document = super().preprocess(text, is_split_into_words, delimiter)
        if not isinstance(text, str):
            spans = compute_word_spans(text, delimiter)
            document.words = [span for span, word in zip(spans, text, strict=True) if word.strip()]
        elif not self.backend.aligner.has_continuations:
            # With a subword tokenizer, only the first token of each word was trained.
            document.words = WordSplitter().find_word_spans(text)
        return document

    def _forward(self, documents: list[Document]) -> Iterator[TaggedText]:
        id2label = self.model.config.id2label
        scored_words = self.predictor.score_words(documents)
        for document, (spans, logits) in zip(documents, scored_words, strict=True):
            label_ids = logits.argmax(1).tolist()
            scores = compute_softmax(logits).max(1).tolist()
            words = [
                TaggedWord(start, end, id2label[label_id], score)
                for (start, end), label_id, score in zip(spans, label_ids, scores, strict=True)
            ]
            yield TaggedText(document.text, words)

    def postprocess(
        self,
        tagged: TaggedText,
        aggregation_strategy: str = "simple",
        ignore_labels: Collection[str] = (OUTSIDE_TAG,),
    ) -> list[JsonObject]:
        is_grouped = aggregation_strategy != "none"
        groups = (
            _group_words(tagged.words, tagged.text)
            if is_grouped
            else ([word] for word in tagged.words)
        )
        return [
            {
                "entity_group" if is_grouped else "entity": label,
                "word": tagged.text[group[0].start : group[-1].end],
                "start": group[0].start,
                "end": group[-1].end,
                "score": fmean(word.score for word in group),
            }
            for group in groups
            if (label := group[0].entity_type if is_grouped else group[0].tag) not in ignore_labels
        ]
