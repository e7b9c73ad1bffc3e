"""The dependency tree record type, and rule-based sentence splitting."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .constants import JsonObject, Span
from .tokenization import Tokens

# Raw text without a sentence boundary is split after this many words.
MAX_SENTENCE_WORDS = 400
_TERMINATOR = re.compile(r"[.!?]")
_FULLWIDTH_TERMINATOR = re.compile("[\u3002\uff01\uff1f]")
_CLOSING_MARK = re.compile("[\"')\\]\u2019\u201d\u00bb\u300d\u300f\uff09]")
# An initial, or a short capitalized word such as "Dr", whose period ends no sentence.
_ABBREVIATION = re.compile(r"[^\W\d]|[A-Z][a-z]|Mrs|Prof|vs")


class Tree(NamedTuple):
    """One sentence of a text.

    Attributes:
        words: the character span of each word.
        heads: each word's head, counted from 1, or 0 for the root; empty before parsing.
        labels, tags: each word's dependency relation and part of speech.
        lines: the sentence's original lines, if it was read from a CoNLL-U file.
    """

    words: Sequence[Span]
    heads: Sequence[int] = ()
    labels: Sequence[str] = ()
    tags: Sequence[str | None] = ()
    lines: Sequence[str] = ()

    def shift_by(self, distance: int) -> "Tree":
        """Return the tree with `distance` added to its offsets."""
        return self._replace(
            words=[(start + distance, end + distance) for start, end in self.words]
        )

    def get_text(self, document_text: str) -> str:
        """Return the sentence's substring of `document_text`."""
        return document_text[self.words[0][0] : self.words[-1][1]]

    def to_dicts(self, text: str) -> list[JsonObject]:
        """Return each word in the pipeline's output format."""
        words = zip(self.words, self.heads, self.labels, self.tags, strict=True)
        return [
            {
                "id": word_id,
                "word": text[start:end],
                "start": start,
                "end": end,
                "head": head,
                "deprel": label,
                "upos": tag,
            }
            for word_id, ((start, end), head, label, tag) in enumerate(words, 1)
        ]


def split_sentences(text: str, words: Sequence[Span], at_punctuation: bool) -> Iterator[Tree]:
    """Yield an unparsed tree for each line; with `at_punctuation`, for each sentence of a line."""
    first_index = 0
    terminator = ""  # The kind of the pending sentence terminator: "", "ascii" or "fullwidth".
    previous_word = ""
    for index, (start, end) in enumerate(words):
        word = text[start:end]
        gap = text[words[index - 1][1] : start] if index else ""
        is_boundary = "\n" in gap
        if at_punctuation and not is_boundary:
            is_trailing = _TERMINATOR.match(word) or (_CLOSING_MARK.match(word) and not gap)
            can_start = terminator == "fullwidth" or (terminator and gap and not word[0].islower())
            is_boundary = bool(can_start and not is_trailing)
            is_boundary |= index - first_index >= MAX_SENTENCE_WORDS
            if _FULLWIDTH_TERMINATOR.match(word):
                terminator = "fullwidth"
            elif _TERMINATOR.match(word):
                terminator = (
                    "" if word == "." and _ABBREVIATION.fullmatch(previous_word) else "ascii"
                )
            elif not is_trailing:
                terminator = ""
        if is_boundary:
            yield Tree(words[first_index:index])
            first_index = index
            terminator = ""
        previous_word = word
    if words:
        yield Tree(words[first_index:])


def get_sentence_text(text: str, tree: Tree) -> str:
    """Return the model's input for a sentence, which has a token even if its words have none."""
    sentence = tree.get_text(text)
    has_token = any(character.isprintable() and character != " " for character in sentence)
    return sentence if has_token else f"{sentence}_"


def to_token_spans(tokens: Tokens, tree: Tree) -> list[Span]:
    """Return the token span of each word, where `tokens` holds the sentence alone."""
    offset = tree.words[0][0]
    return [tokens.find_covering(start - offset, end - offset) for start, end in tree.words]
