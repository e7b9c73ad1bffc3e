"""Kernels that group tokens into words, and compute the features of a word out of context.

A spelling is a row of `MAX_WORD_LENGTH` characters, as `core.spelling` encodes them. Each `write_*`
kernel fills the leading columns of `features[:, column:]`.
"""

import numpy as np
from numpy.typing import NDArray

from ....core.spelling import (
    DIGIT,
    KIND_COUNT,
    LOWER,
    MAX_WORD_LENGTH,
    POSITION_MULTIPLIERS,
    UPPER,
    WORD_SEPARATOR,
)
from ..arrays import Booleans, Floats, Integers
from ..compiler import register_helper
from .hashing import KEY, VALUE, find_slot, get_bucket, multiply_add

CASED, LOWER_CASE, TITLE_CASE = range(3)
# The state of a cache row whose values have been written.
READY = -1

_MULTIPLIERS = np.array(POSITION_MULTIPLIERS)
_MAX_AFFIX_LENGTH = 4
_HALF = np.float32(0.5)

type Characters = NDArray[np.int32]


@register_helper()
def _count_characters(spelling: Characters) -> int:
    length = 0
    while length < MAX_WORD_LENGTH and spelling[length]:
        length += 1
    return length


@register_helper()
def _hash_spelling(spelling: Characters, casing: int) -> np.int64:
    key = np.int64(0)
    for index in range(_count_characters(spelling)):
        character = np.int64(spelling[index])
        kind = character & (KIND_COUNT - 1)
        if casing != CASED and UPPER <= kind <= LOWER:
            character += (UPPER if casing == TITLE_CASE and index == 0 else LOWER) - kind
        key = multiply_add(character, _MULTIPLIERS[index], key)
    return key


@register_helper()
def _find_row(sorted_keys: Integers, key: np.int64) -> int:
    """Return 1 + the index of `key`, or 0 if it is absent."""
    index = 0
    count = len(sorted_keys)
    while count > 1:
        half = count >> 1
        index += half if sorted_keys[index + half] <= key else 0
        count -= half
    return index + 1 if count and sorted_keys[index] == key else 0


def group_words(
    token_ids: Integers,
    token_offsets: Integers,
    continues: Booleans,
    word_offsets: Integers,
    row_offsets: Integers,
) -> int:
    """Group the tokens of rows into words. Return the word count, or -1 for an invalid id."""
    count = 0
    row_offsets[0] = 0
    for row in range(len(token_offsets) - 1):
        for index in range(token_offsets[row], token_offsets[row + 1]):
            if not 0 <= token_ids[index] < len(continues):
                return -1
            if index == token_offsets[row] or not continues[token_ids[index]]:
                word_offsets[count] = index
                count += 1
        row_offsets[row + 1] = count
    word_offsets[count] = len(token_ids)
    return count


def spell_words(
    token_ids: Integers,
    word_offsets: Integers,
    characters: Characters,
    character_offsets: Integers,
    spellings: Characters,
    keys: Integers,
) -> None:
    """Write into zeroed `spellings`, and (2, words) cased and lower-case `keys`.

    Of a word longer than `MAX_WORD_LENGTH`, the two ends are kept.
    """
    for word in range(len(spellings)):
        word_ids = token_ids[word_offsets[word] : word_offsets[word + 1]]
        excess = -MAX_WORD_LENGTH
        for token_id in word_ids:
            excess += character_offsets[token_id + 1] - character_offsets[token_id]
        length = 0
        for token_id in word_ids:
            for index in range(character_offsets[token_id], character_offsets[token_id + 1]):
                if length == MAX_WORD_LENGTH // 2 and excess > 0:
                    excess -= 1
                else:
                    spellings[word, length] = characters[index]
                    length += 1
        keys[0, word] = _hash_spelling(spellings[word], CASED)
        keys[1, word] = _hash_spelling(spellings[word], LOWER_CASE)


def assign_cache_rows(
    keys: Integers, table: Integers, row_states: Integers, rows: Integers, missing: Integers
) -> int:
    """Give each key a cache row, and return the number of rows that are not `READY`.

    Args:
        row_states: `READY`, or the last call that reported the row as missing. Rows start at 2;
            entries 0 and 1 count the assigned rows and the calls.
        missing: receives the index of one key for each row that is not ready.
    """
    row_states[1] += 1
    call = row_states[1]
    count = 0
    for index in range(len(keys)):
        slot = find_slot(table, keys[index])
        if table[slot, VALUE] == 0:
            row_states[0] += 1
            table[slot, KEY] = keys[index]
            table[slot, VALUE] = row_states[0] + 1
        row = table[slot, VALUE]
        rows[index] = row
        if row_states[row] != READY and row_states[row] != call:
            row_states[row] = call
            missing[count] = index
            count += 1
    return count


def write_embeddings(
    spellings: Characters,
    casings: Integers,
    vector_keys: Integers,
    vectors: NDArray[np.int8],
    vector_scales: Floats,
    learned_keys: Integers,
    learned: Floats,
    features: Floats,
) -> None:
    """Write the pretrained vector of each casing, and then the learned vector of each."""
    vector_width = vectors.shape[1]
    learned_width = learned.shape[1]
    for word in range(len(spellings)):
        for index in range(len(casings)):
            key = _hash_spelling(spellings[word], casings[index])
            row = _find_row(vector_keys, key)
            scale = vector_scales[row, 0]
            output = features[word, index * vector_width :]
            for channel in range(vector_width):
                output[channel] = np.float32(vectors[row, channel]) * scale
            row = _find_row(learned_keys, key)
            output = features[word, len(casings) * vector_width + index * learned_width :]
            for channel in range(learned_width):
                output[channel] = learned[row, channel]


@register_helper()
def _get_affix_character(spelling: Characters, index: int) -> np.int64:
    """Return a character in lower case, with all digits alike; 0 before the first one."""
    character = np.int64(spelling[index] if index >= 0 else 0)
    kind = character & (KIND_COUNT - 1)
    if kind == DIGIT:
        return kind
    return character + (LOWER - UPPER) if kind == UPPER else character


@register_helper()
def _add_bucket(output: Floats, table: Floats, key: np.int64) -> None:
    embedding = table[get_bucket(key, len(table))]
    for channel in range(len(embedding)):
        output[channel] += embedding[channel] * _HALF


def write_affixes(spellings: Characters, table: Floats, features: Floats, column: int) -> None:
    """Add the embeddings of prefixes, suffixes and the word shape to zeroed `features`."""
    for word in range(len(spellings)):
        spelling = spellings[word]
        output = features[word, column:]
        length = _count_characters(spelling)
        prefix = np.int64(0)
        suffix = np.int64(1)
        shape = np.int64(2)
        for index in range(_MAX_AFFIX_LENGTH):
            multiplier = _MULTIPLIERS[index]
            mirrored = length - 1 - index
            prefix = multiply_add(_get_affix_character(spelling, index), multiplier, prefix)
            suffix = multiply_add(_get_affix_character(spelling, mirrored), multiplier, suffix)
            shape = multiply_add(spelling[index] & (KIND_COUNT - 1), multiplier, shape)
            if index < min(2, length):
                kind = spelling[mirrored] & (KIND_COUNT - 1)
                shape = multiply_add(kind, _MULTIPLIERS[_MAX_AFFIX_LENGTH + index], shape)
            if index:
                _add_bucket(output, table, prefix)
                _add_bucket(output, table, suffix)
        _add_bucket(output, table, shape)


@register_helper()
def _add_character(output: Floats, decay: np.float32, table: Floats, character: int) -> None:
    """Compute `decay * output` plus a character's two rows in a table of kinds, then buckets."""
    kind = table[character & (KIND_COUNT - 1)]
    bucket = table[KIND_COUNT + character // KIND_COUNT % (len(table) - KIND_COUNT)]
    for channel in range(len(kind)):
        output[channel] = decay * output[channel] + (bucket[channel] + kind[channel])


def write_character_codes(
    spellings: Characters, table: Floats, alpha: np.float32, features: Floats, column: int
) -> None:
    """Add the forward, backward and initial-letter FOFE codes to zeroed `features`."""
    width = table.shape[1]
    for word in range(len(spellings)):
        spelling = spellings[word]
        output = features[word, column:]
        length = _count_characters(spelling)
        for index in range(length):
            _add_character(output, alpha, table, spelling[index])
            _add_character(output[width:], alpha, table, spelling[length - 1 - index])
            if index == 0 or spelling[index - 1] == WORD_SEPARATOR:
                _add_character(output[2 * width :], alpha, table, spelling[index])


def write_convolution(
    spellings: Characters,
    taps: Floats,
    bias: Floats,
    response: Floats,
    features: Floats,
    column: int,
) -> None:
    """Write the max-pooled ReLU of a character convolution into zeroed `features`.

    Args:
        taps: (window, kinds + buckets, filters) the embeddings times each tap's weights.
        response: (filters,) scratch space.
    """
    for word in range(len(spellings)):
        spelling = spellings[word]
        output = features[word, column:]
        length = _count_characters(spelling)
        for center in range(length):
            for channel in range(len(bias)):
                response[channel] = bias[channel]
            for tap in range(len(taps)):
                index = center + tap - len(taps) // 2
                if 0 <= index < length:
                    _add_character(response, np.float32(1), taps[tap], spelling[index])
            for channel in range(len(bias)):
                output[channel] = max(output[channel], response[channel])
