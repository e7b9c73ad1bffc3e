"""The relation record type, and pairs of spans."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .constants import Span
from .tokenization import Tokens

Pair = tuple[Span, Span]


def get_extent(pair: Pair) -> Span:
    """Return the shortest span that contains both spans."""
    (first_start, first_end), (second_start, second_end) = pair
    return min(first_start, second_start), max(first_end, second_end)


class Relation(NamedTuple):
    """A labelled, directed relation from the character span `head` to the span `tail`."""

    head: Span
    tail: Span
    label: str
    score: float | None = None

    @property
    def extent(self) -> Span:
        """The shortest span that contains `head` and `tail`."""
        return get_extent((self.head, self.tail))

    def shift_by(self, distance: int) -> "Relation":
        """Return the relation with `distance` added to its offsets."""
        head, tail = ((start + distance, end + distance) for start, end in (self.head, self.tail))
        return self._replace(head=head, tail=tail)


def iter_nearby_pairs(spans: Sequence[Span], max_gap: int) -> Iterator[Pair]:
    """Yield, in order, each pair of distinct spans with at most `max_gap` characters between."""
    ordered = sorted(set(spans))
    for index, first in enumerate(ordered):
        for second_index in range(index + 1, len(ordered)):
            second = ordered[second_index]
            if second[0] - first[1] > max_gap:
                break
            yield first, second


def to_token_pairs(tokens: Tokens, pairs: Sequence[Pair], offset: int = 0) -> list[tuple[int, ...]]:
    """Return four token offsets for each pair, where `tokens` starts at character `offset`."""
    token_spans = {
        (start, end): tokens.find_covering(start - offset, end - offset)
        for start, end in {span for pair in pairs for span in pair}
    }
    return [token_spans[first] + token_spans[second] for first, second in pairs]
