"""The training loss of a span model, with static shapes so that a CUDA graph can replay it."""

import math
from dataclasses import dataclass

import torch
from batches import ROW_LENGTH
from embedding import StaticEmbedding
from torch import Tensor, nn
from torch.nn import functional

from fofe_hf import FOFEForTokenSpanClassification
from fofe_hf.layers.mixing import Repeats

BIGRAM_DROPOUT, OVERLAP_PRIORITY = 0.2, 0.004


@dataclass
class StaticWords:
    """The part of `PackedWords` that the layers and the span head use, for rows of equal length."""

    positions: Tensor
    remaining: Tensor

    @property
    def rows(self) -> Tensor:
        """The span head reads only the length of this tensor."""
        return self.positions

    def compute_context_codes(self, values: Tensor, alpha: Tensor) -> Tensor:
        """Encode whole rows with one product, and subtract what precedes each segment."""
        steps = torch.arange(ROW_LENGTH, device=values.device)
        indices, directions = torch.arange(len(values), device=values.device), []
        for direction, log_alpha in enumerate(alpha.log().view(2, -1)):
            sign, distances = (-1, self.remaining) if direction else (1, self.positions)
            ages = sign * (steps[:, None] - steps) - 1
            matrix = (log_alpha[:, None, None] * ages.clamp(min=0)).exp() * (ages >= 0)
            grouped = values[:, direction].reshape(
                -1, ROW_LENGTH, len(log_alpha), values.shape[2] // len(log_alpha)
            )
            codes = torch.einsum("gts,rsgw->rtgw", matrix, grouped).flatten(0, 1)
            decay = (distances[:, None] * log_alpha).exp()[..., None]
            edges = codes.float().index_select(0, indices - sign * distances)
            directions.append((codes - decay * edges).flatten(1).to(values.dtype))
        return torch.stack(directions, 1)

    def pool_spans(self, states: Tensor, starts: Tensor, ends: Tensor) -> Tensor:
        """Return the mean state of each span."""
        sums = states.float().view(-1, ROW_LENGTH, states.shape[1]).cumsum(1).flatten(0, 1)
        totals = sums.index_select(0, ends - 1) - (sums - states).index_select(0, starts)
        return totals / (ends - starts)[:, None]


class Student(nn.Module):
    """Trains the parameters of `model` on the batches of a `BatchStream`."""

    def __init__(
        self,
        model: FOFEForTokenSpanClassification,
        embedding: StaticEmbedding,
        spans_per_word: float,
    ) -> None:
        super().__init__()
        self.model, self.embedding, self.spans_per_word = model, embedding, spans_per_word

    def encode(self, batch: dict[str, Tensor], words: StaticWords) -> Tensor:
        """Return (words, hidden_size) states."""
        encoder, distinct_ids = self.model.fofe, batch["distinct_ids"]
        states = functional.embedding(batch["word_indices"], self.embedding(distinct_ids))
        if encoder.bigrams is not None:
            keys = self.embedding.caseless_keys[distinct_ids][batch["word_indices"]]
            states = states + encoder.bigrams(keys, words, BIGRAM_DROPOUT)
        repeats = Repeats(batch["repeat_groups"], batch["repeat_weights"])
        return encoder.apply_mixing_layers(states, None, words, repeats)

    def forward(self, batch: dict[str, Tensor]) -> Tensor:
        """Return the loss per word of the span classifier and the proposer."""
        head, tags = self.model.head, batch["tags"]
        words = StaticWords(batch["positions"], batch["remaining"])
        states = head.dropout(self.encode(batch, words))
        boundaries = head.proposer(states).float()
        is_continued = ((tags > 0) & (tags % 2 == 0)).roll(-1)
        targets = torch.stack([tags % 2 == 1, (tags > 0) & ~is_continued, is_continued], 1)
        starts, widths = self._choose_spans(boundaries.detach(), batch)
        labels = (tags[starts] + 1) // 2 * (batch["mention_widths"][starts] == widths)
        logits = head.classify_spans(states, words, None, starts, starts + widths)
        loss = functional.cross_entropy(logits, labels, reduction="sum")
        loss += functional.binary_cross_entropy_with_logits(
            boundaries, targets.float(), reduction="sum"
        )
        return loss / len(tags)

    def _choose_spans(self, boundaries: Tensor, batch: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        """Return starts and widths: the mentions, then proposed spans, then random spans."""
        config, word_count = self.model.config, len(boundaries)
        widths = torch.arange(1, config.max_span_width + 1, device=boundaries.device)
        threshold = config.proposal_threshold
        can_start, can_end, can_continue = (boundaries > math.log(threshold / (1 - threshold))).T

        def build_windows(flags: Tensor) -> Tensor:
            return functional.pad(flags.int(), (0, len(widths) - 1)).unfold(0, len(widths), 1).T

        stops = build_windows(~can_continue)
        is_proposed = can_start & (build_windows(can_end) > 0) & (stops.cumsum(0) == stops)
        overlaps = build_windows(batch["tags"] > 0).cumsum(0) > 0
        priorities = torch.rand(overlaps.shape, device=widths.device) + OVERLAP_PRIORITY * overlaps
        priorities += 2 * is_proposed + 4 * (batch["mention_widths"] == widths[:, None])
        priorities *= widths[:, None] <= batch["remaining"] + 1
        chosen = (
            priorities.flatten().topk(int(self.spans_per_word * word_count), sorted=False).indices
        )
        return chosen % word_count, chosen // word_count + 1
