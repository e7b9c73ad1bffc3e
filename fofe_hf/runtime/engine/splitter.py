"""Tokenizes raw texts into arrays, with the same result as the checkpoint's `tokenizer.json`."""

import json
import unicodedata
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, chain, groupby
from typing import Any, NamedTuple

import numpy as np

from ...core.tokenization import (
    CONTINUATION_PREFIX,
    PATTERNS,
    Aligner,
    WordSplitter,
    trim_span,
)
from .arrays import CodePoints, Integers
from .compiler import Compiler
from .kernels import hashing, text

# What `build_tokenizer` sets, and the kernel implements.
_MODEL_SETTINGS = {
    "type": "BPE",
    "merges": [],
    "ignore_merges": True,
    "continuing_subword_prefix": CONTINUATION_PREFIX,
    "end_of_word_suffix": None,
    "dropout": None,
    "fuse_unk": False,
    "byte_fallback": False,
}


class SplitTexts(NamedTuple):
    """Texts and their tokens, each concatenated.

    Attributes:
        text_offsets, token_offsets: (texts + 1,) boundaries in the code points and in the tokens.
        starts, ends: (tokens,) offsets in code points within the token's own text.
    """

    code_points: CodePoints
    text_offsets: Integers
    token_offsets: Integers
    ids: Integers
    starts: Integers
    ends: Integers


def get_offsets(rows: Sequence[Sequence[object]]) -> Integers:
    """Return the (rows + 1,) boundaries of the rows in their concatenation."""
    return np.fromiter(accumulate(map(len, rows), initial=0), np.int64, len(rows) + 1)


def _encode_code_points(string: str) -> CodePoints:
    """Return a string's code points, with "?" for each lone surrogate."""
    return np.frombuffer(string.encode("utf-32-le", "replace"), np.uint32)


def _get_word_tokenizer_kind(definition: dict[str, Any]) -> str | None:
    """Return the key in `PATTERNS` of a parsed `tokenizer.json` that the kernel implements."""
    model = definition["model"]
    if (
        any(model.get(name) != value for name, value in _MODEL_SETTINGS.items())
        or model.get("unk_token") not in model["vocab"]
        or definition["normalizer"] != {"type": "NFC"}
        or not all(token["special"] for token in definition["added_tokens"])
    ):
        return None
    for kind, pattern in PATTERNS.items():
        split = {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Removed"}
        if definition["pre_tokenizer"] == split | {"invert": True}:
            return kind
    return None


class Splitter:
    """Runs the word tokenizer in a kernel.

    Other tokenizers, and texts that NFC normalization would change, go through `tokenizers`.

    Args:
        use_kernel: false skips indexing the vocabulary, and always uses `tokenizers`.

    Attributes:
        classes: the class bits of each code point that has been seen.
    """

    def __init__(self, tokenizer_json: str, compiler: Compiler, use_kernel: bool = True) -> None:
        self._tokenizer_json = tokenizer_json
        self._compiler = compiler
        self._word_splitter: WordSplitter | None = None
        self.classes = np.zeros(0x110000, np.uint8)
        if use_kernel and (kind := _get_word_tokenizer_kind(parsed := json.loads(tokenizer_json))):
            self._word_splitter = WordSplitter(kind)
            self._index_vocabulary(parsed["model"]["vocab"], parsed["model"]["unk_token"])
            self._classify_characters(np.r_[:0x180, 0x2010:0x2028].astype(np.uint32))

    def _index_vocabulary(self, vocabulary: dict[str, int], unknown_token: str) -> None:
        self._unknown_id = vocabulary[unknown_token]
        self._vocabulary = hashing.create_table(len(vocabulary))
        tokens = list(vocabulary)
        self._compiler(text.index_vocabulary)(
            _encode_code_points("".join(tokens)),
            get_offsets(tokens),
            np.fromiter(vocabulary.values(), np.int64),
            self._vocabulary,
        )

    @cached_property
    def aligner(self) -> Aligner:
        """The tokenizer in `tokenizers`, loaded on first use."""
        return Aligner(self._tokenizer_json)

    def __call__(self, texts: Sequence[str]) -> SplitTexts:
        joined = "".join(texts)
        code_points = _encode_code_points(joined)
        if not self._compiler(text.is_classified)(code_points, self.classes):
            self._classify_characters(code_points)
        text_offsets = get_offsets(texts)
        if self._can_use_kernel(joined):
            token_offsets, tokens = self._run_kernel(code_points, text_offsets)
        else:
            token_offsets, tokens = self._split_each(texts, code_points, text_offsets)
        return SplitTexts(code_points, text_offsets, token_offsets, tokens[0], tokens[1], tokens[2])

    def _can_use_kernel(self, string: str) -> bool:
        return self._word_splitter is not None and unicodedata.is_normalized("NFC", string)

    def _classify_characters(self, code_points: CodePoints) -> None:
        """Fill in `classes` by probing, since Python and `tokenizers` differ in Unicode version."""
        for code_point in set(code_points[self.classes[code_points] == 0].tolist()):
            character = chr(code_point)
            bits = text.CLASSIFIED
            bits |= text.WHITESPACE if character.isspace() else 0
            bits |= text.ATTACHES if trim_span(f"a{character}", 0, 1) == (0, 2) else 0
            if self._word_splitter is not None:
                split = self._word_splitter.pre_tokenizer.pre_tokenize_str
                bits |= text.IN_WORD if split(f"a{character}")[0][1] == (0, 2) else 0
                bits |= text.MARK if split(f".{character}")[0][1] == (0, 2) else 0
                # Whether a line break is a word depends on what follows it.
                bits |= text.STANDS_ALONE if character != "\n" and split(character) else 0
            self.classes[code_point] = bits

    def _run_kernel(
        self, code_points: CodePoints, text_offsets: Integers
    ) -> tuple[Integers, Integers]:
        """Return the token offsets, and (3, tokens) ids, starts and ends."""
        tokens = np.empty((3, text_offsets[-1] - text_offsets[0]), np.int64)
        token_offsets = np.empty(len(text_offsets), np.int64)
        count = self._compiler(text.split_texts)(
            code_points,
            text_offsets,
            self.classes,
            self._vocabulary,
            self._unknown_id,
            tokens,
            token_offsets,
        )
        return token_offsets, tokens[:, :count]

    def _run_tokenizer(self, texts: Sequence[str]) -> tuple[Integers, Integers]:
        encodings = self.aligner.tokenize(texts)
        token_offsets = get_offsets(encodings)
        tokens = np.empty((3, token_offsets[-1]), np.int64)
        tokens[0] = np.fromiter(chain.from_iterable(item.ids for item in encodings), np.int64)
        ranges = chain.from_iterable(item.offsets for item in encodings)
        tokens[1:] = np.fromiter(chain.from_iterable(ranges), np.int64).reshape(-1, 2).T
        return token_offsets, tokens

    def _split_each(
        self, texts: Sequence[str], code_points: CodePoints, text_offsets: Integers
    ) -> tuple[Integers, Integers]:
        """Run the kernel on each run of texts that allows it, and `tokenizers` on the others."""
        token_offsets = [np.zeros(1, np.int64)]
        tokens = [np.empty((3, 0), np.int64)]
        start = 0
        for use_kernel, group in groupby(texts, self._can_use_kernel):
            end = start + len(list(group))
            if use_kernel:
                offsets, part = self._run_kernel(code_points, text_offsets[start : end + 1])
            else:
                offsets, part = self._run_tokenizer(texts[start:end])
            token_offsets.append(offsets[1:] + token_offsets[-1][-1])
            tokens.append(part)
            start = end
        return np.concatenate(token_offsets), np.concatenate(tokens, 1)
