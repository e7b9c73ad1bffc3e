"""The record type of a pronoun with its candidates, and the search for their offsets."""

import re
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import NamedTuple
from unicodedata import normalize

from .constants import JsonObject, Span
from .relations import Pair

SOLVERS = ("both", "network", "similarity")
# A letter or digit of a script that separates words with spaces.
_SPACED_CHARACTER = r"[^\W_\u0e00-\u0eff\u3040-\ud7ff]"
# Compiled once, as its large character classes would slow the compilation of every phrase.
_WORD_BOUNDARY = re.compile(f"(?<!{_SPACED_CHARACTER})|(?!{_SPACED_CHARACTER})")


class Question(NamedTuple):
    """A pronoun and its candidate antecedents.

    Attributes:
        names, spans: each candidate, and its span, or None if it does not occur in the text.
        correct_indices: the indices of the correct candidates, if known; there may be none.
        scores: for each of `SOLVERS`, each candidate's probability.
    """

    pronoun: Span
    names: tuple[str, ...]
    spans: tuple[Span | None, ...]
    correct_indices: tuple[int, ...] | None = None
    scores: Mapping[str, Sequence[float]] | None = None

    def append_missing_candidates(self, text: str) -> tuple[str, list[Pair]]:
        """Return the text with a line for each candidate that it lacks, and the pairs to score."""
        pairs = []
        for name, span in zip(self.names, self.spans, strict=True):
            if span is None:
                text += f"\n{name}"
            pairs.append((span or (len(text) - len(name), len(text)), self.pronoun))
        return text, pairs

    def to_dict(self, text: str, solver: str = "both") -> JsonObject:
        """Return the pronoun, the candidates and the answer in the pipeline's output format."""
        start, end = self.pronoun
        pronoun = {"word": text[start:end], "start": start, "end": end}
        candidates: list[JsonObject] = [
            {"word": name, "start": span and span[0], "end": span and span[1]}
            for name, span in zip(self.names, self.spans, strict=True)
        ]
        answer: object = None if self.correct_indices is None else list(self.correct_indices)
        if self.scores is not None:
            for candidate, score in zip(candidates, self.scores[solver], strict=True):
                candidate["score"] = score
            answer = max(candidates, key=lambda candidate: candidate["score"])
        return {"pronoun": pronoun, "candidates": candidates, "answer": answer}


def _find_phrase(text: str, words: Sequence[str], fuzzy: bool) -> list[Span]:
    """Return the whole-word matches of a phrase. `fuzzy` ignores case and punctuation."""
    alphanumeric_runs = re.findall(r"[^\W_]+", " ".join(words)) if fuzzy else []
    separator = r"\W+" if alphanumeric_runs else r"\s+"
    phrase = separator.join(map(re.escape, alphanumeric_runs or words))
    flags = re.IGNORECASE if fuzzy else re.NOFLAG
    spans: list[Span] = []
    # The lookahead also yields matches that overlap a rejected one.
    for match in re.finditer(f"(?=({phrase}))", text, flags):
        start, end = match.span(1)
        is_whole = _WORD_BOUNDARY.match(text, start) and _WORD_BOUNDARY.match(text, end)
        if is_whole and (not spans or start >= spans[-1][1]):
            spans.append((start, end))
    return spans


def _locate_candidate(text: str, name: str, pronoun: Span) -> Span | None:
    """Return the last match of `name` before the pronoun, or else its first match.

    If the whole name has no match, its suffixes and then its prefixes are tried, longest first.
    """
    words = normalize("NFKC", name).split()
    phrases = [name.split(), *(words[start:] for start in range(len(words)))]
    phrases += [words[:end] for end in range(len(words) - 1, 1, -1)]
    for phrase in phrases:
        if matches := [span for span in _find_phrase(text, phrase, fuzzy=True) if span != pronoun]:
            return max((span for span in matches if span < pronoun), default=matches[0])
    return None


def _contains_words(phrase: str, words: str) -> bool:
    return f" {' '.join(words.casefold().split())} " in f" {' '.join(phrase.casefold().split())} "


def _parse_reference(value: object, text: str) -> Span | str:
    """Return the offsets, or else the words, of a (start, end) pair, a dict or a string."""
    word = value if isinstance(value, str) else None
    if isinstance(value, Mapping):
        word = value.get("word") or value.get("text")
        value = value.get("start"), value.get("end")
    offsets = tuple(value) if isinstance(value, list | tuple) else ()
    if len(offsets) == 2 and all(isinstance(offset, Integral) for offset in offsets):
        start, end = map(int, offsets)
        if not 0 <= start < end <= len(text) or text[start:end].isspace():
            raise ValueError(f"the span {start}-{end} is blank, or lies outside its text")
        if isinstance(word, str) and not _contains_words(word, text[start:end]):
            raise ValueError(
                f"the text at {start}-{end} is {text[start:end]!r:.60}, not {word!r:.60}"
            )
        return start, end
    if not (isinstance(word, str) and word.strip()):
        raise ValueError(f"expected words, (start, end) or a dict of those, not {value!r:.60}")
    return " ".join(word.split())


def _locate_pronoun(
    text: str, pronoun: str, candidates: Sequence[Span | str], require_unique: bool
) -> Span:
    words = pronoun.split()
    matches = _find_phrase(text, words, fuzzy=False) or _find_phrase(text, words, fuzzy=True)
    if not matches or (require_unique and len(matches) > 1):
        raise ValueError(
            f"pronoun={pronoun!r:.60} occurs {len(matches)} times in the text; "
            "pass its offsets as (start, end)"
        )
    if len(matches) == 1:
        return matches[0]
    spans = (_locate_candidate(text, name, (0, 0)) for name in candidates if isinstance(name, str))
    last_candidate = max(filter(None, spans), default=(0, 0))
    return next((span for span in matches if span > last_candidate), matches[-1])


def build_question(
    text: str, pronoun: object, candidates: object, require_unique: bool = True
) -> Question:
    """Return the question for a pronoun and its candidates, each passed as words or as offsets.

    Args:
        require_unique: reject a pronoun that occurs several times. If false, its first occurrence
            after the candidates is used.
    """
    if not isinstance(candidates, list | tuple) or len(candidates) < 2:
        raise ValueError(f"expected a list of two or more candidates, not {candidates!r:.60}")
    references = [_parse_reference(candidate, text) for candidate in candidates]
    pronoun_span = _parse_reference(pronoun, text)
    if isinstance(pronoun_span, str):
        pronoun_span = _locate_pronoun(text, pronoun_span, references, require_unique)
    names = tuple(item if isinstance(item, str) else text[slice(*item)] for item in references)
    spans = tuple(
        _locate_candidate(text, item, pronoun_span) if isinstance(item, str) else item
        for item in references
    )
    return Question(pronoun_span, names, spans)
