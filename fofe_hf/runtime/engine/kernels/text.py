"""Kernels that split code points into the tokens of the word tokenizer."""

import numpy as np

from ..arrays import Bytes, CodePoints, Floats, Integers
from ..compiler import register_helper
from .hashing import KEY, VALUE, find_slot, multiply_add

# Bits of a character's class. The first marks that the others have been computed.
CLASSIFIED = 1
IN_WORD = 2  # A run of these characters is one word.
STANDS_ALONE = 4  # Is a word, together with the marks that follow it.
MARK = 8
WHITESPACE = 16  # Is trimmed from the edges of a span.
ATTACHES = 32  # Extends a span that ends just before it.

_LINE_FEED, _SPACE, _TAB, _CARRIAGE_RETURN, _NUMBER_SIGN = map(ord, "\n \t\r#")
_SEED = np.int64(0x4BF29CE484222325)
_MULTIPLIER = np.int64(0x1E3779B97F4A7C15)


@register_helper()
def _extend_hash(key: np.int64, code_point: int) -> np.int64:
    return multiply_add(key ^ (key >> 29) ^ np.int64(code_point), _MULTIPLIER, _SEED)


@register_helper()
def _hash_range(code_points: CodePoints, start: int, end: int) -> np.int64:
    key = _SEED
    for index in range(start, end):
        key = _extend_hash(key, code_points[index])
    return key


@register_helper()
def _find_word_end(code_points: CodePoints, start: int, limit: int, classes: Bytes) -> int:
    """Return the end of the word that begins at `start`, or `start` if none does."""
    character_class = classes[code_points[start]]
    end = start + 1
    if character_class & (IN_WORD | STANDS_ALONE):
        continuing_class = IN_WORD if character_class & IN_WORD else MARK
        while end < limit and classes[code_points[end]] & continuing_class:
            end += 1
        return end
    if code_points[start] != _LINE_FEED:
        return start
    # Of several line breaks with only blanks between them, the last one is a word.
    for index in range(end, limit):
        code_point = code_points[index]
        if code_point == _LINE_FEED:
            return start
        if code_point != _SPACE and code_point != _TAB and code_point != _CARRIAGE_RETURN:
            break
    return end


def is_classified(code_points: CodePoints, classes: Bytes) -> bool:
    """Whether `classes` has an entry for each of the code points."""
    common_bits = CLASSIFIED
    for index in range(len(code_points)):
        common_bits &= classes[code_points[index]]
    return common_bits != 0


def index_vocabulary(
    code_points: CodePoints, offsets: Integers, token_ids: Integers, table: Integers
) -> None:
    """Map the hash of each token, which spans `offsets[i : i + 2]`, to its id plus one."""
    for index in range(len(token_ids)):
        key = _hash_range(code_points, offsets[index], offsets[index + 1])
        slot = find_slot(table, key)
        table[slot, KEY] = key
        table[slot, VALUE] = token_ids[index] + 1


def split_texts(
    code_points: CodePoints,
    text_offsets: Integers,
    classes: Bytes,
    vocabulary: Integers,
    unknown_id: int,
    tokens: Integers,
    token_offsets: Integers,
) -> int:
    """Tokenize texts, and return the token count. A word outside `vocabulary` is spelled.

    Args:
        text_offsets: (texts + 1,) the texts' boundaries in `code_points`.
        tokens: (3, code points) receives each token's id, start and end within its text.
        token_offsets: (texts + 1,) receives the texts' boundaries in `tokens`.
    """
    continuation_prefix = _extend_hash(_extend_hash(_SEED, _NUMBER_SIGN), _NUMBER_SIGN)
    count = 0
    token_offsets[0] = 0
    for text_index in range(len(text_offsets) - 1):
        origin = text_offsets[text_index]
        limit = text_offsets[text_index + 1]
        start = origin
        while start < limit:
            end = _find_word_end(code_points, start, limit, classes)
            if end == start:
                start += 1
                continue
            entry = vocabulary[find_slot(vocabulary, _hash_range(code_points, start, end)), VALUE]
            if entry:
                tokens[0, count] = entry - 1
                tokens[1, count] = start - origin
                tokens[2, count] = end - origin
                count += 1
            else:
                for index in range(start, end):
                    prefix = _SEED if index == start else continuation_prefix
                    key = _extend_hash(prefix, code_points[index])
                    entry = vocabulary[find_slot(vocabulary, key), VALUE]
                    tokens[0, count] = entry - 1 if entry else unknown_id
                    tokens[1, count] = index - origin
                    tokens[2, count] = index + 1 - origin
                    count += 1
            start = end
        token_offsets[text_index + 1] = count
    return count


def select_spans(
    spans: Integers,
    scores: Floats,
    threshold: np.float32,
    first_text_index: int,
    word_offsets: Integers,
    token_starts: Integers,
    token_ends: Integers,
    code_points: CodePoints,
    text_offsets: Integers,
    classes: Bytes,
) -> int:
    """Move the spans that reach `threshold` to the front, and return their count.

    Their rows become text indices, and their word offsets become character offsets that are
    trimmed as by `trim_span`. A span of whitespace alone is dropped.
    """
    count = 0
    for index in range(len(spans)):
        row = spans[index, 0]
        text = code_points[text_offsets[row] : text_offsets[row + 1]]
        start = token_starts[word_offsets[spans[index, 1]]]
        end = min(token_ends[word_offsets[spans[index, 2]] - 1], len(text))
        while start < end and classes[text[start]] & WHITESPACE:
            start += 1
        while start < end and classes[text[end - 1]] & WHITESPACE:
            end -= 1
        while start < end < len(text) and classes[text[end]] & ATTACHES:
            end += 1
        if start < end and scores[index] >= threshold:
            spans[count, 0] = first_text_index + row
            spans[count, 1] = start
            spans[count, 2] = end
            spans[count, 3] = spans[index, 3]
            scores[count] = scores[index]
            count += 1
    return count
