"""The record types that readers and predictors produce, and that writers and metrics consume."""

import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

from .constants import Span
from .questions import Question
from .relations import Relation
from .trees import Tree

if TYPE_CHECKING:
    from ..linking.candidate_set import CandidateSet


class Link(NamedTuple):
    """A knowledge-base entity with its probability. For NIL, the id and the name are None."""

    kb_id: str | None
    kb_name: str | None
    link_score: float


class Mention(NamedTuple):
    """A labelled span, in code points of its document's text, with an exclusive end.

    Attributes:
        nil_cluster: without a `kb_id`, the id that mentions of one unknown entity share.
        candidates: the only ids that a linker may choose from.
        ranked_links: a linker's best answers, most probable first.
        candidate_set: in training, the candidates that the linker learns from.
    """

    start: int
    end: int
    label: str
    score: float | None = None
    kb_id: str | None = None
    nil_cluster: str | None = None
    candidates: tuple[str, ...] | None = None
    ranked_links: tuple[Link, ...] = ()
    candidate_set: "CandidateSet | None" = None

    @property
    def span(self) -> Span:
        return self.start, self.end

    def shift_by(self, distance: int) -> "Mention":
        """Return the mention with `distance` added to its offsets."""
        # Several times faster than `_replace`, which readers would call for every mention.
        return Mention(self.start + distance, self.end + distance, *self[2:])


class Likelihood(NamedTuple):
    """A text's negative log-likelihood in nats, with its counts of all and of unknown tokens."""

    nats: float
    tokens: int
    unknown: int

    @property
    def perplexity(self) -> float:
        return math.exp(self.nats / self.tokens)


@dataclass
class Document:
    """A text and its annotations.

    Attributes:
        unlabelled: spans in which mentions may be unannotated.
        words: the span of each word, if the text was pre-tokenized.
        tags: a tag for each of `words`, or None for an untagged word.
        label: the text's class, list of classes, or number.
        score: the probability of a predicted class.
        relations: relations between the spans of `mentions`.
        question: a pronoun and its candidates.
        trees: the sentences, for parsing.
        gold_predictions: in evaluation, the model's results when it is given the gold mentions.
        annotated: whether the source can hold annotations, unlike plain text.
        source: the file and line that it was read from, as in `train.conll:212`.
    """

    id: str | int
    text: str
    mentions: list[Mention] = field(default_factory=list)
    unlabelled: list[Span] = field(default_factory=list)
    words: list[Span] | None = None
    tags: list[str | None] | None = None
    label: Any = None
    score: float | None = None
    relations: list[Relation] | None = None
    question: Question | None = None
    trees: list[Tree] | None = None
    likelihood: Likelihood | None = None
    gold_predictions: Sequence[Any] = ()
    annotated: bool = field(default=True, compare=False)
    source: str = field(default="", compare=False)

    @property
    def location(self) -> str:
        """The document's location, for messages."""
        return self.source or f"document {self.id}"

    @property
    def file(self) -> str:
        """`source` without its line or row number."""
        return re.sub(r"(:\d+( \(record \d+\))?|, row \d+)$", "", self.source)

    def format_location(self, mention: Mention) -> str:
        """Return a mention's location, for messages."""
        return f"{self.location} {self.text[mention.start : mention.end][:40]!r}"

    def split(self, offsets: Sequence[int]) -> list["Document"]:
        """Return the parts between `offsets`, which ascend from 0 to the length of the text.

        No offset may lie inside a mention. Relations between two parts are dropped.
        """
        parts = [
            Document(self.id, self.text[start:end], label=self.label, source=self.source)
            for start, end in pairwise(offsets)
        ]
        for mention in self.mentions:
            index = bisect_right(offsets, mention.start) - 1
            parts[index].mentions.append(mention.shift_by(-offsets[index]))
        for part in parts:
            part.relations = None if self.relations is None else []
        for relation in self.relations or ():
            index = bisect_right(offsets, relation.head[0]) - 1
            relations = parts[index].relations
            if index == bisect_right(offsets, relation.tail[0]) - 1 and relations is not None:
                relations.append(relation.shift_by(-offsets[index]))
        for start, end in self.unlabelled:
            for index in range(bisect_right(offsets, start) - 1, bisect_left(offsets, end)):
                base, limit = offsets[index : index + 2]
                parts[index].unlabelled.append((max(start - base, 0), min(end, limit) - base))
        if self.words is not None:
            bounds = [bisect_left(self.words, (offset, 0)) for offset in offsets[:-1]]
            word_ranges = pairwise([*bounds, len(self.words)])
            for part, base, (first, stop) in zip(parts, offsets, word_ranges, strict=False):
                part.words = [(start - base, end - base) for start, end in self.words[first:stop]]
                part.tags = self.tags and self.tags[first:stop]
        return parts

    def split_lines(self) -> list["Document"]:
        """Return a document for each line; lines that a mention or relation spans stay joined."""
        breaks = {match.end() for match in re.finditer("\n", self.text)}
        spans = [mention.span for mention in self.mentions]
        spans += [relation.extent for relation in self.relations or ()]
        for start, end in spans:
            if "\n" in self.text[start:end]:
                breaks.difference_update(range(start + 1, end))
        return self.split(sorted({0, len(self.text), *breaks})) if self.text else [self]


def join_documents(parts: list[Document], separator: str = "\n") -> Document:
    """Return the parts as one document, with the id and source of the first."""
    first = parts[0]
    text = separator.join(part.text for part in parts)
    joined = Document(first.id, text, annotated=first.annotated, source=first.source)
    if all(part.words is not None or not part.text.strip() for part in parts):
        joined.words = []
    if any(part.tags for part in parts):
        joined.tags = [tag for part in parts for tag in part.tags or ()]
    offset = 0
    for part in parts:
        joined.mentions += [mention.shift_by(offset) for mention in part.mentions]
        joined.unlabelled += [(start + offset, end + offset) for start, end in part.unlabelled]
        if part.relations is not None:
            joined.relations = joined.relations or []
            joined.relations += [relation.shift_by(offset) for relation in part.relations]
        if part.trees is not None:
            joined.trees = joined.trees or []
            joined.trees += [tree.shift_by(offset) for tree in part.trees]
        if joined.words is not None:
            joined.words += [(start + offset, end + offset) for start, end in part.words or ()]
        offset += len(part.text) + len(separator)
    return joined
