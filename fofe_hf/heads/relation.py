"""The head that classifies spans and pairs of spans."""

from dataclasses import dataclass

from torch import Tensor
from torch.nn import functional

from ..configuration_fofe import FOFEConfig
from ..layers.word_embedding import InputEmbedding
from ..ops.packing import PackedWords, normalize_loss, scatter_to_padded
from .pair_scorer import PairScorer, to_word_pairs
from .span import SpanClassifierOutput, SpanHead

# Relative to a span's loss: a text has far fewer pairs than words.
PAIR_LOSS_WEIGHT = 4.0


@dataclass
class RelationOutput(SpanClassifierOutput):
    """The span model's output, and the scores of the pairs.

    Attributes:
        pair_logits: (batch, pairs, 1 + 2 * relations): no relation; then each of
            `config.relation_labels` from the first span to the second, and in reverse.
    """

    pair_logits: Tensor | None = None


class RelationHead(SpanHead):
    """The span head with a pair scorer."""

    output_class = RelationOutput

    def __init__(self, config: FOFEConfig) -> None:
        super().__init__(config)
        self.pairs = PairScorer(config, [0.0] + [-2.0] * (2 * len(config.relation_labels)))

    def forward(
        self,
        states: Tensor,
        words: PackedWords,
        embedding: InputEmbedding,
        labels: Tensor | None = None,
        span_labels: Tensor | None = None,
        negative_seeds: Tensor | None = None,
        num_items_in_batch: Tensor | int | None = None,
        pairs: Tensor | None = None,
        pair_labels: Tensor | None = None,
    ) -> SpanClassifierOutput:
        """Score spans and pairs; see `FOFEForRelationExtraction`."""
        output = super().forward(
            states,
            words,
            embedding,
            labels=labels,
            span_labels=span_labels,
            negative_seeds=negative_seeds,
            num_items_in_batch=num_items_in_batch,
        )
        if pairs is None:
            return output
        logits = self.pairs(states, words, to_word_pairs(words, pairs))
        valid_mask = pairs[..., 0] >= 0
        loss = output.loss
        if pair_labels is not None:
            total = functional.cross_entropy(logits, pair_labels[valid_mask], reduction="sum")
            pair_loss = normalize_loss(
                PAIR_LOSS_WEIGHT * total,
                words.ids if labels is None else labels,
                num_items_in_batch,
            )
            loss = pair_loss if loss is None else loss + pair_loss
        return RelationOutput(
            loss=loss,
            logits=output.logits,
            spans=output.spans,
            pair_logits=scatter_to_padded(logits, valid_mask),
        )
