"""The spelling of every token, and tables in which words are looked up by their spelling.

Characters are integers, as `core.spelling` encodes them.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ..core.spelling import (
    KIND_COUNT,
    LOWER,
    MAX_WORD_LENGTH,
    POSITION_MULTIPLIERS,
    UPPER,
    WORD_SEPARATOR,
    encode_character,
    hash_words,
)
from ..ops.packing import PackedWords, expand_ranges

# In characters. A longer span is represented by its start and its end.
MAX_SPAN_LENGTH = 48


def encode_strings(strings: Sequence[str]) -> tuple[Tensor, Tensor]:
    """Return the strings' concatenated characters, and (strings + 1,) offsets into them."""
    characters = torch.tensor(list(map(encode_character, "".join(strings))), dtype=torch.int32)
    return characters, torch.tensor([0, *map(len, strings)]).cumsum(0)


def _read_ranges(characters: Tensor, starts: Tensor, ends: Tensor, limit: int) -> Tensor:
    lengths = (ends - starts)[:, None]
    width = min(int(lengths.max()), limit) if len(lengths) else 1
    width = limit if torch.jit.is_tracing() else width
    positions = torch.arange(width, device=characters.device)
    skipped_counts = (lengths - limit).clamp(min=0) * (positions >= limit // 2)
    indices = (starts[:, None] + positions + skipped_counts).clamp(max=characters.shape[0] - 1)
    return characters[indices].long() * (positions < lengths)


def hash_spellings(spellings: Tensor) -> Tensor:
    """Hash (..., characters) spellings to (...) 64-bit keys, whatever their padding."""
    return (spellings * spellings.new_tensor(POSITION_MULTIPLIERS[: spellings.shape[-1]])).sum(-1)


def hash_strings(strings: Sequence[str]) -> Tensor:
    """Return the key under which the model looks up each string."""
    return torch.from_numpy(hash_words(strings))


def convert_case(spellings: Tensor, casing: str) -> Tensor:
    """Return (words, characters) spellings as they are ("cased"), in "lower" or in "title" case."""
    if casing == "cased":
        return spellings
    recased = spellings + (spellings % KIND_COUNT == UPPER) * (LOWER - UPPER)
    if casing == "title":
        recased[:, 0] += (recased[:, 0] % KIND_COUNT == LOWER) * (UPPER - LOWER)
    return recased


def find_rows(table_keys: Tensor, keys: Tensor) -> Tensor:
    """Return 1 + each key's index in the sorted `table_keys`, or 0 where it is absent."""
    if not len(table_keys):
        return torch.zeros_like(keys)
    indices = torch.searchsorted(table_keys, keys).clamp(max=len(table_keys) - 1)
    return (indices + 1) * (table_keys[indices] == keys)


class Lexicon(nn.Module):
    """Each token's characters, so that the model can read any word from `input_ids` alone."""

    characters: Tensor
    offsets: Tensor
    continues: Tensor

    def __init__(self, vocab_size: int, num_characters: int) -> None:
        super().__init__()
        self.register_buffer("characters", torch.zeros(num_characters, dtype=torch.int32))
        self.register_buffer("offsets", torch.zeros(vocab_size + 1, dtype=torch.long))
        self.register_buffer("continues", torch.zeros(vocab_size, dtype=torch.bool))

    def spell_ranges(self, words: PackedWords, starts: Tensor, ends: Tensor, limit: int) -> Tensor:
        """Return (ranges, at most `limit`) characters of ranges of words, separated by spaces.

        Args:
            starts, ends: (ranges,) word offsets, ends exclusive.
        """
        first_tokens = words.first_tokens[starts]
        counts = words.end_tokens[ends - 1] - first_tokens
        tokens, range_offsets = expand_ranges(first_tokens, counts)
        ids = words.ids[tokens]
        # A word's first token gets one more character, for the separator.
        start_mask = words.first_tokens[words.token_word_indices[tokens]] == tokens
        sizes = self.offsets[ids + 1] - self.offsets[ids] + start_mask
        indices, token_offsets = expand_ranges(self.offsets[ids] - start_mask.long(), sizes)
        # One character of padding, so that indexing succeeds even if there are no tokens.
        characters = indices.new_zeros(indices.shape[0] + 1)
        characters[:-1] = self.characters[indices]
        characters[token_offsets[:-1][start_mask]] = WORD_SEPARATOR
        bounds = token_offsets[range_offsets]
        return _read_ranges(characters, bounds[:-1] + 1, bounds[1:].maximum(bounds[:-1] + 2), limit)

    def spell_words(self, words: PackedWords, limit: int = MAX_WORD_LENGTH) -> Tensor:
        """Return (words, at most `limit`), the characters of every word."""
        indices = torch.arange(len(words), device=words.ids.device)
        return self.spell_ranges(words, indices, indices + 1, limit)
