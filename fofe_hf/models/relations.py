"""The model that finds mentions and the relations between them."""

from typing import ClassVar

from torch import Tensor

from ..heads.relation import RelationHead, RelationOutput
from ..modeling_fofe import FOFEHeadModel


class FOFEForRelationExtraction(FOFEHeadModel):
    """The span model with a classifier of pairs. Its checkpoint also loads as a span model."""

    auto_class_name = "AutoModelForMultipleChoice"
    head_name = "span_head"
    head_class = RelationHead
    pipelines: ClassVar[dict[str, str]] = {"relation-extraction": "FOFERelationPipeline"}

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        span_labels: Tensor | None = None,
        pair_labels: Tensor | None = None,
        negative_seeds: Tensor | None = None,
        pairs: Tensor | None = None,
        num_items_in_batch: Tensor | int | None = None,
        **kwargs: object,
    ) -> RelationOutput:
        """Score spans as the span model does, and `pairs`. `RelationCollator` builds the inputs.

        Args:
            pairs: (batch, pairs, 4) the first and exclusive end token of two spans, the earlier
                one first, padded with -100.
            pair_labels: (batch, pairs) each pair's column of `pair_logits`, or -100.
        """
        return self.compute_output(
            input_ids,
            attention_mask,
            kwargs,
            labels=labels,
            span_labels=span_labels,
            negative_seeds=negative_seeds,
            num_items_in_batch=num_items_in_batch,
            pairs=pairs,
            pair_labels=pair_labels,
        )
