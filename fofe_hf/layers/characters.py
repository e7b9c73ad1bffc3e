"""Features of a word or span that are computed from its characters."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag

from ..core.spelling import DIGIT, KIND_COUNT, WORD_SEPARATOR, hash_buckets
from ..ops.packing import lengths_to_starts
from .dense import Linear
from .lexicon import convert_case, hash_spellings


class CharacterEncoder(nn.Module):
    """Character FOFE (forward, backward and of the initials) and a character CNN.

    Args:
        alpha: the forgetting factor; None disables the codes.
    """

    def __init__(
        self,
        bucket_count: int,
        width: int,
        alpha: float | None,
        cnn_widths: Sequence[int],
        cnn_filters: int,
    ) -> None:
        super().__init__()
        self.bucket_count = bucket_count
        self.width = width
        self.alpha = alpha
        self.cnn_widths = cnn_widths
        self.characters = nn.Embedding(bucket_count, width)
        self.kinds = nn.Embedding(KIND_COUNT, width)
        # Linear layers over windows of unpadded characters, which Conv1d cannot process.
        self.filters = nn.ModuleList(Linear(size * width, cnn_filters) for size in cnn_widths)

    def forward(self, spellings: Tensor) -> Tensor:
        """Return (items, features) from (items, characters)."""
        items, positions = spellings.nonzero(as_tuple=True)
        characters = spellings[items, positions]
        buckets = characters // KIND_COUNT % self.bucket_count
        embedded = self.characters(buckets) + self.kinds(characters % KIND_COUNT)
        lengths = (spellings > 0).sum(1)
        offsets = lengths_to_starts(lengths)
        remaining = lengths[items] - positions - 1
        indices = torch.arange(items.shape[0], device=items.device)
        features = []
        if self.alpha is not None:
            # Only the final code is needed: a sum weighted by alpha ** (distance to the end).
            initial_mask = (positions == 0) | (characters.roll(1, 0) == WORD_SEPARATOR)
            initial_counts = initial_mask.long().cumsum(0)
            for distances, mask in [
                (remaining, characters > 0),
                (positions, characters > 0),
                (initial_counts[indices + remaining] - initial_counts, initial_mask),
            ]:
                weights = (self.alpha**distances * mask / 2).to(embedded.dtype)
                features.append(
                    embedding_bag(
                        indices, embedded, offsets, mode="sum", per_sample_weights=weights
                    )
                )
        padded = nn.functional.pad(embedded, (0, 0, 1, 0))
        for size, layer in zip(self.cnn_widths, self.filters, strict=True):
            shifts = torch.arange(size, device=items.device) - size // 2
            valid_mask = (shifts >= -positions[:, None]) & (shifts <= remaining[:, None])
            window_indices = (indices[:, None] + shifts + 1) * valid_mask
            windows = padded.index_select(0, window_indices.flatten())
            responses = layer(windows.view(-1, size * self.width))
            features.append(embedding_bag(indices, responses.float(), offsets, mode="max").relu())
        return torch.cat(features, -1).to(embedded.dtype)


class AffixEmbedding(nn.Module):
    """The summed embeddings of a word's hashed prefixes, suffixes and shape."""

    MAX_LENGTH = 4

    def __init__(self, bucket_count: int, width: int) -> None:
        super().__init__()
        self.bucket_count = bucket_count
        self.table = nn.Embedding(bucket_count, width)

    def forward(self, spellings: Tensor, dropout: float) -> Tensor:
        """Return (words, width) from (words, characters)."""
        size = self.MAX_LENGTH
        lengths = (spellings > 0).sum(1, keepdim=True)
        kinds = spellings % KIND_COUNT
        normalized = convert_case(spellings, "lower").masked_fill(kinds == DIGIT, DIGIT)
        normalized = nn.functional.pad(normalized, (0, size))
        kinds = nn.functional.pad(kinds, (0, size))
        steps = torch.arange(size, device=spellings.device)
        # Indices before the start of a short word wrap around into the padding.
        suffix_indices = (lengths - 1 - steps) % normalized.shape[1]
        # One row for each affix length from 2 to `size`.
        length_masks = steps <= steps[1:, None]
        word_shape = torch.cat([kinds[:, :size], kinds.gather(1, suffix_indices[:, :2])], 1)
        keys = [
            hash_spellings(normalized[:, None, :size] * length_masks),
            hash_spellings(normalized.gather(1, suffix_indices)[:, None] * length_masks) + 1,
            hash_spellings(word_shape)[:, None] + 2,
        ]
        embedded = self.table(hash_buckets(torch.cat(keys, 1), self.bucket_count))
        return nn.functional.dropout1d(embedded, dropout, self.training).sum(1) / 2
