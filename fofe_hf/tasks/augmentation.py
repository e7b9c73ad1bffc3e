"""Augments training passages, so that a model is robust to other names, casing and layouts."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from random import Random

from ..core.document import Document, Mention, join_documents
from .passages import Passage

# Replaces `separate_lines` if each document is one line, as inputs are then likely to be too.
SEPARATE_SENTENCES_RATE = 0.5


@dataclass
class AugmentationRates:
    """The probability of each change: per name, per line, or per passage."""

    swap_name: float = 0.05
    uppercase_line: float = 0.02
    lowercase_line: float = 0.02
    separate_lines: float = 0.2
    join_lines: float = 0.25
    wrap_lines: float = 0.05
    add_isolated_name: float = 0.3


def _find_disjoint_mentions(document: Document) -> list[Mention]:
    """Return the mentions that overlap no other, in order."""
    mentions = sorted(document.mentions, key=lambda mention: mention.span)
    disjoint = []
    max_end = 0
    for mention, following in zip(mentions, [*mentions[1:], None], strict=False):
        if mention.start >= max_end and (following is None or following.start >= mention.end):
            disjoint.append(mention)
        max_end = max(max_end, mention.end)
    return disjoint


class Augmenter:
    """Samples variants of passages, with replacement names taken from `documents`."""

    def __init__(
        self, documents: Iterable[Document], rates: AugmentationRates | None = None
    ) -> None:
        self.rates = rates or AugmentationRates()
        names = defaultdict(set)
        for document in documents:
            for mention in _find_disjoint_mentions(document):
                names[mention.label].add(document.text[mention.start : mention.end])
        self.names_by_label = {label: sorted(strings) for label, strings in names.items()}

    def __call__(self, passage: Passage, random: Random, document_context: bool) -> list[Document]:
        """Return the rows to train on. Without `document_context`, each is one line."""
        parts = [self._swap_names(part, random) for part in passage]
        lines = [self._change_case(line, random) for part in parts for line in part.split_lines()]
        is_sentences = len(lines) == len(parts)
        separate_rate = SEPARATE_SENTENCES_RATE if is_sentences else self.rates.separate_lines
        if not document_context or random.random() < separate_rate:
            rows = [replace(line, text=line.text.removesuffix("\n")) for line in lines]
        else:
            terminated = [
                replace(line, text=line.text.removesuffix("\n") + "\n") for line in lines[:-1]
            ]
            rows = [self._change_line_breaks(join_documents([*terminated, lines[-1]], ""), random)]
        if random.random() < self.rates.add_isolated_name and (
            mentions := _find_disjoint_mentions(parts[0])
        ):
            mention = random.choice(mentions)
            name = parts[0].text[mention.start : mention.end]
            rows.append(Document("", name, [Mention(0, len(name), mention.label)]))
        return rows

    def _swap_names(self, document: Document, random: Random) -> Document:
        """Replace some names by others of their label, consistently within `document`."""
        text = document.text
        replacements: dict[tuple[str, str], str] = {}
        pieces = []
        # The end offset of each replaced name, and the cumulative change of length up to it.
        ends = [0]
        shifts = [0]
        for mention in _find_disjoint_mentions(document):
            name = text[mention.start : mention.end]
            key = name, mention.label
            if key not in replacements:
                replacements[key] = name
                if random.random() < self.rates.swap_name:
                    replacements[key] = random.choice(
                        self.names_by_label.get(mention.label, [name])
                    )
            if replacements[key] != name:
                pieces += [text[ends[-1] : mention.start], replacements[key]]
                ends.append(mention.end)
                shifts.append(shifts[-1] + len(replacements[key]) - len(name))

        def shift_offset(offset: int) -> int:
            return offset + shifts[bisect_right(ends, offset) - 1]

        def shift_mention(mention: Mention) -> Mention:
            name = text[mention.start : mention.end]
            is_unchanged = replacements.get((name, mention.label), name) == name
            return mention._replace(
                start=shift_offset(mention.start),
                end=shift_offset(mention.end),
                candidate_set=mention.candidate_set if is_unchanged else None,
            )

        return Document(
            document.id,
            "".join(pieces) + text[ends[-1] :],
            mentions=list(map(shift_mention, document.mentions)),
            unlabelled=[
                (shift_offset(start), shift_offset(end)) for start, end in document.unlabelled
            ],
            source=document.source,
        )

    def _change_case(self, line: Document, random: Random) -> Document:
        sample = random.random()
        text = line.text
        if sample < self.rates.uppercase_line:
            text = text.upper()
        elif sample < self.rates.uppercase_line + self.rates.lowercase_line:
            text = text.lower()
        return replace(line, text=text) if len(text) == len(line.text) else line

    def _change_line_breaks(self, row: Document, random: Random) -> Document:
        sample = random.random()
        text = row.text
        if sample < self.rates.join_lines + self.rates.wrap_lines:
            text = text.replace("\n", " ")
        if sample < self.rates.wrap_lines:
            text = re.sub(r"(.{40,72}) ", "\\1\n", text)
        return replace(row, text=text)
