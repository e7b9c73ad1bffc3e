"""The training targets of the span head: gold spans, sampled negatives and partial labels."""

import torch
from torch import Tensor
from torch.nn import functional

from ..configuration_fofe import FOFEConfig
from ..core.constants import IGNORE_INDEX
from ..layers.lexicon import find_rows
from ..ops.packing import PackedWords, expand_ranges

# Above this `max_span_width`, the sampling rates shrink to keep the number of samples constant.
REFERENCE_SPAN_WIDTH = 7
MAX_PROPOSALS_PER_WORD = 1


def _hash_to_uniform(keys: Tensor) -> Tensor:
    """Hash integers to [0, 1), so that a sample depends on no other row and no random state."""
    for multiplier in (0x2545F4914F6CDD1D, 0x632BE59BD9B4E019):
        keys = (keys ^ (keys >> 31)) * multiplier
    return (keys >> 32 & 0xFFFFFF) / 0x1000000


def _contains_any(mask: Tensor, starts: Tensor, ends: Tensor) -> Tensor:
    counts = functional.pad(mask.cumsum(0), (1, 0))
    return counts[ends] > counts[starts]


class SpanTargets:
    """A batch's gold spans, as offsets into its packed words.

    Args:
        span_labels: (batch, mentions, 3) first token, exclusive end token and label. Entries with
            a negative first token are skipped.
        labels: (batch, tokens) -100 where it is unknown whether a token is in a mention.
        seeds: (batch,) the seed of each row's negative samples.
    """

    def __init__(
        self, words: PackedWords, span_labels: Tensor, labels: Tensor | None, seeds: Tensor | None
    ) -> None:
        self.words = words
        self.seeds = torch.randint_like(words.lengths, 2**31) if seeds is None else seeds
        self.starts, self.ends = words.to_word_spans(span_labels[..., :2])
        gold_labels = span_labels[..., 2][span_labels[..., 0] >= 0]
        self.keys, order = self._encode_spans(self.starts, self.ends).sort(stable=True)
        self.labels = functional.pad(gold_labels[order], (1, 0))
        self.label_mask = torch.ones_like(words.rows, dtype=torch.bool)
        if labels is not None:
            self.label_mask = labels[words.valid_mask][words.first_tokens] != IGNORE_INDEX

    def _encode_spans(self, starts: Tensor, ends: Tensor) -> Tensor:
        return starts * (len(self.words) + 1) + ends

    def _build_coverage_mask(self, starts: Tensor, ends: Tensor) -> Tensor:
        mask = torch.zeros_like(self.label_mask)
        word_indices, _ = expand_ranges(starts, ends - starts)
        mask[word_indices] = True
        return mask

    def build_boundary_labels(self) -> Tensor:
        """Return (words, 3): whether each word starts a mention, ends one, and continues one."""
        masks = [
            self._build_coverage_mask(self.starts, self.starts + 1),
            self._build_coverage_mask(self.ends - 1, self.ends),
            self._build_coverage_mask(self.starts, self.ends - 1),
        ]
        return torch.stack(masks, 1).float()

    def get_labels(self, starts: Tensor, ends: Tensor) -> Tensor:
        """Return each span's label: 0 for no mention, -100 if all its words are unlabelled."""
        labels = self.labels[find_rows(self.keys, self._encode_spans(starts, ends))]
        is_unlabelled = (labels == 0) & ~_contains_any(self.label_mask, starts, ends)
        return labels.masked_fill(is_unlabelled, IGNORE_INDEX)

    def add_samples(
        self, starts: Tensor, ends: Tensor, config: FOFEConfig
    ) -> tuple[Tensor, Tensor]:
        """Return, sorted, the gold spans, sampled negatives and a sample of the proposed spans."""
        words = self.words
        max_width = config.max_span_width
        steps = torch.arange(max_width, device=starts.device)
        all_starts, extra_widths = (steps <= words.remaining[:, None]).nonzero(as_tuple=True)
        all_ends = all_starts + extra_widths + 1
        mention_mask = self._build_coverage_mask(self.starts, self.ends)
        rates = torch.where(
            _contains_any(mention_mask, all_starts, all_ends),
            config.overlapping_negative_rate,
            config.disjoint_negative_rate,
        ) * min(1, REFERENCE_SPAN_WIDTH / max_width)
        word_seeds = (self.seeds[words.rows] << 31) + words.positions * max_width
        negative_mask = _hash_to_uniform(word_seeds[all_starts] + extra_widths) < rates
        # Early in training nearly every span is proposed; a sample of those is enough.
        rows = words.rows[starts]
        proposal_rates = MAX_PROPOSALS_PER_WORD * words.lengths[rows] / torch.bincount(rows)[rows]
        proposal_mask = _hash_to_uniform(~(word_seeds[starts] + ends - starts - 1)) < proposal_rates
        proposal_keys = self._encode_spans(starts[proposal_mask], ends[proposal_mask])
        negative_keys = self._encode_spans(all_starts[negative_mask], all_ends[negative_mask])
        keys = torch.cat([self.keys, proposal_keys, negative_keys]).unique()
        return keys // (len(words) + 1), keys % (len(words) + 1)
