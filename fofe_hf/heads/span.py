"""Entity discovery by local detection: propose spans, then classify each independently."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers.utils import ModelOutput

from ..configuration_fofe import FOFEConfig
from ..core.constants import IGNORE_INDEX
from ..layers.blocks import StateBlock
from ..layers.dense import Dropout, Scorer, build_feed_forward
from ..layers.lexicon import MAX_SPAN_LENGTH, Lexicon
from ..layers.word_embedding import InputEmbedding, build_character_encoder
from ..ops.packing import PackedWords, compute_positions, lengths_to_starts, normalize_loss
from .span_targets import SpanTargets

# Bounds the memory for a text in which nearly every span is a candidate.
SPAN_BATCH_SIZE = 8192


@dataclass
class SpanClassifierOutput(ModelOutput):
    """Candidate spans and their scores.

    Attributes:
        logits: (batch, spans, labels); label 0 means no mention.
        spans: (batch, spans, 2) first and exclusive end token, -100 at padding.
    """

    loss: Tensor | None = None
    logits: Tensor | None = None
    spans: Tensor | None = None
    hidden_states: tuple[Tensor, ...] | None = None


class SpanHead(nn.Module):
    """Scores spans of words. Label 0 means that a span is not a mention."""

    output_class = SpanClassifierOutput

    def __init__(self, config: FOFEConfig) -> None:
        super().__init__()
        self.config = config
        # Scores whether a word starts a mention, ends one, and continues into the next word.
        self.proposer = (
            Scorer(config.hidden_size, [-4.0] * 3) if config.proposal_threshold else None
        )
        self.spelling = build_character_encoder(config, "span")
        code_count = 2 * config.use_context_with_span + 2 * config.use_context_without_span
        input_size = (code_count + config.use_bag_of_words) * config.hidden_size
        input_size += 0 if self.spelling is None else config.spelling_size
        self.dropout = Dropout(config.dropout)
        sizes = [input_size, *config.head_hidden_sizes]
        prior = [0.0] + [-3.0] * (config.num_labels - 1)
        self.classifier = build_feed_forward(sizes, config.dropout, Scorer(sizes[-1], prior))

    def forward(
        self,
        states: Tensor,
        words: PackedWords,
        embedding: InputEmbedding,
        labels: Tensor | None = None,
        span_labels: Tensor | None = None,
        negative_seeds: Tensor | None = None,
        num_items_in_batch: Tensor | int | None = None,
    ) -> SpanClassifierOutput:
        """Score spans of (words, hidden_size) states; see `FOFEForTokenSpanClassification`."""
        states = self.dropout(states)
        boundary_logits = self._score_boundaries(states)
        starts, ends = self.propose_spans(boundary_logits, words)
        targets = None
        if span_labels is not None:
            targets = SpanTargets(words, span_labels, labels, negative_seeds)
            if self.training:
                starts, ends = targets.add_samples(starts, ends, self.config)
        logits = self.classify_spans(states, words, embedding.lexicon, starts, ends)

        loss = None
        if targets is not None:
            loss = functional.cross_entropy(
                logits, targets.get_labels(starts, ends), reduction="sum"
            )
            if boundary_logits is not None:
                loss = loss + functional.binary_cross_entropy_with_logits(
                    boundary_logits,
                    targets.build_boundary_labels(),
                    weight=targets.label_mask[:, None],
                    reduction="sum",
                )
            loss = normalize_loss(loss, words.ids if labels is None else labels, num_items_in_batch)
        spans = words.to_token_spans(starts, ends)
        logits, spans = pad_spans(logits, spans, words.rows[starts], len(words.lengths))
        return self.output_class(loss=loss, logits=logits, spans=spans)

    def forward_blocks(
        self, blocks: Iterable[StateBlock], words: PackedWords, embedding: InputEmbedding
    ) -> SpanClassifierOutput:
        """Return the result of `forward` without labels, from blocks of states."""
        parts = []
        for block in blocks:
            starts, ends = self.propose_spans(self._score_boundaries(block.states), block.words)
            core_mask = (starts >= block.core.start) & (starts < block.core.stop)
            starts = starts[core_mask]
            ends = ends[core_mask]
            logits = self.classify_spans(block.states, block.words, embedding.lexicon, starts, ends)
            spans = block.words.to_token_spans(starts, ends)
            parts.append((logits, spans, block.words.rows[starts]))
        logits, spans, rows = map(torch.cat, zip(*parts, strict=True))
        logits, spans = pad_spans(logits, spans, rows, len(words.lengths))
        return self.output_class(logits=logits, spans=spans)

    def classify_spans(
        self,
        states: Tensor,
        words: PackedWords,
        lexicon: Lexicon | None,
        starts: Tensor,
        ends: Tensor,
    ) -> Tensor:
        """Return the (spans, labels) logits of ranges of words."""
        # The left and right codes, including the word itself; at alpha 0, the word's state.
        codes = [states, states]
        if alpha := self.config.span_alpha:
            codes = [states + alpha * code for code in words.compute_fixed_codes(states, alpha)]
        batches: Iterable[tuple[Tensor, Tensor]] = [(starts, ends)]
        if len(starts) > SPAN_BATCH_SIZE and not torch.jit.is_tracing():
            batches = zip(starts.split(SPAN_BATCH_SIZE), ends.split(SPAN_BATCH_SIZE), strict=True)
        logits = [
            self.classifier(self._build_features(states, codes, words, lexicon, *batch))
            for batch in batches
        ]
        return torch.cat(logits).float()

    def propose_spans(
        self, boundary_logits: Tensor | None, words: PackedWords
    ) -> tuple[Tensor, Tensor]:
        """Return the sorted starts and ends of the spans whose boundaries are all probable."""
        if boundary_logits is None:
            # Without a proposer, training scores only sampled spans, and prediction scores all.
            probable_mask = words.valid_mask.new_full((len(words), 3), not self.training)
        else:
            threshold = self.config.proposal_threshold
            probable_mask = boundary_logits > math.log(threshold / (1 - threshold))
        starts = probable_mask[:, 0].nonzero()[:, 0]
        steps = torch.arange(self.config.max_span_width, device=starts.device)
        last_words = (starts[:, None] + steps).clamp(max=words.rows.shape[0] - 1)
        break_counts = lengths_to_starts((~probable_mask[:, 2]).long())
        is_contiguous = break_counts[last_words] == break_counts[starts][:, None]
        is_contiguous = is_contiguous & (steps <= words.remaining[starts][:, None])
        candidate_mask = probable_mask[:, 1][last_words] & is_contiguous
        start_indices, extra_widths = candidate_mask.nonzero(as_tuple=True)
        return starts[start_indices], starts[start_indices] + extra_widths + 1

    def _score_boundaries(self, states: Tensor) -> Tensor | None:
        return None if self.proposer is None else self.proposer(states).float()

    def _build_features(
        self,
        states: Tensor,
        codes: list[Tensor],
        words: PackedWords,
        lexicon: Lexicon | None,
        starts: Tensor,
        ends: Tensor,
    ) -> Tensor:
        config = self.config
        left, right = codes
        last_words = ends - 1
        features = []
        if config.use_context_with_span:
            features += [left.index_select(0, last_words), right.index_select(0, starts)]
        if config.use_context_without_span:
            before = left.index_select(0, (starts - 1).clamp(min=0))
            after = right.index_select(0, ends.clamp(max=words.rows.shape[0] - 1))
            features.append(before * (words.positions[starts][:, None] > 0))
            features.append(after * (words.remaining[last_words][:, None] > 0))
        if config.use_bag_of_words:
            features.append(words.pool_spans(states, starts, ends))
        if self.spelling is not None and lexicon is not None:
            features.append(
                self.spelling(lexicon.spell_ranges(words, starts, ends, MAX_SPAN_LENGTH))
            )
        return torch.cat(features, 1)


def pad_spans(logits: Tensor, spans: Tensor, rows: Tensor, row_count: int) -> tuple[Tensor, Tensor]:
    """Return (batch, spans, ...) `logits` and `spans` from (spans, ...) sorted by their `rows`."""
    positions, span_counts = compute_positions(rows, row_count)
    shape = row_count, max(int(span_counts.max()), 1)
    return (
        logits.new_zeros(*shape, logits.shape[1]).index_put((rows, positions), logits),
        spans.new_full((*shape, 2), IGNORE_INDEX).index_put((rows, positions), spans),
    )
