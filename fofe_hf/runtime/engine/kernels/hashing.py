"""An open-addressing hash table from 64-bit keys to positive integers."""

import numpy as np

from ....core.spelling import BUCKET_MULTIPLIER
from ..arrays import Integers
from ..compiler import register_helper

# The columns of a table. A slot is empty while its value is 0.
KEY, VALUE = 0, 1
_MIXER = np.int64(BUCKET_MULTIPLIER)


def create_table(capacity: int) -> Integers:
    """Return an empty (slots, 2) table that `capacity` keys fill at most half of."""
    return np.zeros((2 << capacity.bit_length(), 2), np.int64)


@register_helper()
def multiply_add(left: np.int64, right: np.int64, addend: np.int64) -> np.int64:
    """Return `left * right + addend` modulo 2 ** 64. In Numba, signed overflow is undefined."""
    return np.int64(np.uint64(left) * np.uint64(right) + np.uint64(addend))


@register_helper()
def mix_bits(key: np.int64) -> np.int64:
    """Return 32 well-mixed bits of a key, with a sign."""
    return multiply_add(key, _MIXER, np.int64(0)) >> 32


@register_helper()
def find_slot(table: Integers, key: np.int64) -> np.int64:
    """Return the slot that holds `key`, or else the empty slot where it belongs."""
    mask = len(table) - 1
    slot = mix_bits(key) & mask
    while table[slot, VALUE] != 0 and table[slot, KEY] != key:
        slot = (slot + 1) & mask
    return slot


@register_helper()
def get_bucket(key: np.int64, bucket_count: int) -> np.int64:
    """Return the row, from 1 to `bucket_count` - 1, of a key in a hashed embedding table."""
    return mix_bits(key) % (bucket_count - 1) + 1
