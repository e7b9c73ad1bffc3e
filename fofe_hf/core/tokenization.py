"""Tokenizes texts without truncation, and converts between characters, tokens and words."""

import json
import unicodedata
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, compress
from typing import Protocol

from tokenizers import Encoding, Regex, Tokenizer, models, normalizers, pre_tokenizers

from .format_characters import restore_offsets, strip_format_characters

CONTINUATION_PREFIX = "##"
# In scripts without spaces between words (or, as in Korean, before particles), a letter is a word.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー"
_LINE_BREAK = r"\n(?![ \t\r]*\n)"
# Saved tokenizers are recognized by these exact patterns, so they must not change.
PATTERNS = {
    "words": rf"[\p{{L}}\p{{M}}\p{{N}}&&[^{_UNSPACED}]]+|[^\s\p{{Cf}}]\p{{M}}*|{_LINE_BREAK}",
    "whitespace": rf"\S+|{_LINE_BREAK}",
}


class FastTokenizer(Protocol):
    """A transformers tokenizer that wraps a `tokenizers.Tokenizer`."""

    @property
    def backend_tokenizer(self) -> Tokenizer: ...


def get_word_tokenizer_kind(tokenizer: FastTokenizer) -> str | None:
    """Return the key of `PATTERNS` that `build_tokenizer` used, or None for other tokenizers."""
    if not isinstance(tokenizer.backend_tokenizer.model, models.BPE):
        return None
    probe = Tokenizer(models.BPE())  # Serializes the pre-tokenizer without the vocabulary.
    probe.pre_tokenizer = tokenizer.backend_tokenizer.pre_tokenizer
    pattern = (json.loads(probe.to_str())["pre_tokenizer"] or {}).get("pattern", {}).get("Regex")
    return next((kind for kind, known in PATTERNS.items() if known == pattern), None)


def is_continuation(token: str) -> bool:
    """Return whether a word tokenizer's token is a non-initial character of an unknown word."""
    return len(token) == len(CONTINUATION_PREFIX) + 1 and token.startswith(CONTINUATION_PREFIX)


def replace_surrogates(text: str) -> str:
    """Return the text with "?" for each lone surrogate, which `tokenizers` rejects."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def _is_combining(character: str) -> bool:
    return unicodedata.category(character)[0] == "M" or "\u1160" <= character <= "\u11ff"


def trim_span(text: str, start: int, end: int) -> tuple[int, int]:
    """Return a span without whitespace at its edges, extended over trailing combining marks.

    Some tokenizers include a space in the next token, and normalization gives a composed character
    the offsets of its base character alone.
    """
    while start < end and text[start].isspace():
        start += 1
    while start < end and text[end - 1].isspace():
        end -= 1
    while start < end < len(text) and text[end] >= "\u0300" and _is_combining(text[end]):
        end += 1
    return start, end


class PlainTokenizer:
    """A copy of a tokenizer with no truncation, no padding and no parsing of special tokens."""

    def __init__(self, tokenizer: FastTokenizer | str) -> None:
        """Copy a tokenizer, whose calls may change its settings, or parse a `tokenizer.json`."""
        definition = (
            tokenizer if isinstance(tokenizer, str) else tokenizer.backend_tokenizer.to_str()
        )
        self.backend_tokenizer = Tokenizer.from_str(definition)
        self.backend_tokenizer.no_truncation()
        self.backend_tokenizer.no_padding()
        self.backend_tokenizer.encode_special_tokens = True

    def __setstate__(self, state: dict[str, Tokenizer]) -> None:
        self.backend_tokenizer = state["backend_tokenizer"]
        self.backend_tokenizer.encode_special_tokens = True  # Pickling omits this flag.

    def __call__(self, texts: Sequence[str]) -> list[Encoding]:
        texts = list(map(replace_surrogates, texts))
        return self.backend_tokenizer.encode_batch(texts, add_special_tokens=False)


@dataclass
class Tokens:
    """A tokenized text.

    Attributes:
        ids, starts, ends: each token's id and character offsets.
        begins_word: (tokens + 1,) whether each token starts a word; the last item is true.
    """

    text: str
    ids: list[int]
    starts: list[int]
    ends: list[int]
    begins_word: list[bool]

    @cached_property
    def words_before(self) -> list[int]:
        """(tokens + 1,) the number of words that start before each token."""
        return [0, *accumulate(self.begins_word[:-1])]

    def find_overlapping(self, start: int, end: int) -> range:
        """Return the indices of the tokens that overlap a character span."""
        return range(bisect_right(self.ends, start), bisect_left(self.starts, end))

    def find_covering(self, start: int, end: int) -> tuple[int, int]:
        """Return the token span of a character span, with at least one token."""
        first = min(bisect_right(self.ends, start), len(self.ids) - 1)
        return first, max(bisect_left(self.starts, end), first + 1)

    def find_exact(self, start: int, end: int) -> range | None:
        """Return the token indices of a character span, or None if it is not whole words."""
        indices = self.find_overlapping(start, end)
        if not (indices and self.begins_word[indices.start] and self.begins_word[indices.stop]):
            return None
        span = trim_span(self.text, self.starts[indices[0]], self.ends[indices[-1]])
        return indices if span == (start, end) else None

    def get_word_spans(self) -> list[tuple[int, int]]:
        """Return the character span of each word, excluding line breaks."""
        text = self.text
        starts = compress(self.starts, self.begins_word)
        ends = compress(self.ends, self.begins_word[1:])
        spans = []
        for start, end in zip(starts, ends, strict=False):
            # Most words need no trimming, and this test is cheaper than the call.
            if not text[start:end].isalnum() or text[end : end + 1] >= "\u0300":
                start, end = trim_span(text, start, end)
            if start < end:
                spans.append((start, end))
        return spans

    def get_word_range(self, start: int, end: int) -> tuple[int, int]:
        """Return the first and the end index of the words that a token span overlaps."""
        return self.words_before[start + 1] - 1, self.words_before[end]

    def count_words(self, indices: range) -> int:
        """Return the number of words that start in a range of tokens."""
        return self.words_before[indices.stop] - self.words_before[indices.start]


def tokenize_visible_text(
    texts: Sequence[str], tokenize: Callable[[list[str]], list[Tokens]]
) -> list[Tokens]:
    """Tokenize texts without their format characters, and return offsets into the originals."""
    stripped = list(map(strip_format_characters, texts))
    rows = tokenize([text for text, _ in stripped])
    for text, tokens, (_, removals) in zip(texts, rows, stripped, strict=True):
        if removals:
            tokens.text = text
            tokens.starts, tokens.ends = restore_offsets(tokens.starts, tokens.ends, removals)
    return rows


class Aligner:
    """Tokenizes texts for training and prediction, ignoring format characters."""

    def __init__(self, tokenizer: FastTokenizer | str) -> None:
        self.tokenize = PlainTokenizer(tokenizer)
        self.has_continuations = get_word_tokenizer_kind(self.tokenize) is not None

    def __call__(self, text: str) -> Tokens:
        return self.tokenize_batch([text])[0]

    def tokenize_batch(self, texts: Sequence[str]) -> list[Tokens]:
        """Return the tokens of each text, with offsets into the text as it was passed."""
        return tokenize_visible_text(texts, self._tokenize_verbatim)

    def _tokenize_verbatim(self, texts: list[str]) -> list[Tokens]:
        rows = []
        for text, encoding in zip(texts, self.tokenize(texts), strict=True):
            offsets = encoding.offsets
            starts = [start for start, _ in offsets]
            ends = [end for _, end in offsets]
            is_spelled = self.has_continuations
            begins_word = [not (is_spelled and is_continuation(token)) for token in encoding.tokens]
            rows.append(Tokens(text, encoding.ids, starts, ends, [*begins_word, True]))
        return rows


class WordSplitter:
    """Splits text into words as a word tokenizer does, without needing a vocabulary."""

    def __init__(self, kind: str = "words") -> None:
        self.normalizer = normalizers.NFC()
        self.pre_tokenizer = pre_tokenizers.Split(Regex(PATTERNS[kind]), "removed", invert=True)

    def __call__(self, text: str) -> list[str]:
        stripped, _ = strip_format_characters(text)
        normalized = self.normalizer.normalize_str(replace_surrogates(stripped))
        return [word for word, _ in self.pre_tokenizer.pre_tokenize_str(normalized)]

    def find_word_spans(self, text: str) -> list[tuple[int, int]]:
        """Return the character span of each word, excluding line breaks."""
        stripped, removals = strip_format_characters(text)
        words = self.pre_tokenizer.pre_tokenize_str(replace_surrogates(stripped))
        spans = [span for word, span in words if word != "\n"]
        if removals and spans:
            starts, ends = zip(*spans, strict=True)
            return list(zip(*restore_offsets(starts, ends, removals), strict=True))
        return spans

    def count(self, texts: Iterable[str]) -> Counter[str]:
        """Count the words of all texts."""
        counts: Counter[str] = Counter()
        for text in texts:
            counts.update(self(text))
        return counts
