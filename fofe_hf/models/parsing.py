"""The dependency parser."""

from typing import ClassVar

from torch import Tensor

from ..heads.parser import ParserHead, ParserOutput
from ..modeling_fofe import FOFEHeadModel


class FOFEForDependencyParsing(FOFEHeadModel):
    """Predicts a labelled tree with one root for each row, a sentence, and a tag for each word."""

    auto_class_name = "AutoModelForTokenClassification"
    head_name = "parser_head"
    head_class = ParserHead
    pipelines: ClassVar[dict[str, str]] = {"dependency-parsing": "FOFEParsingPipeline"}

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        word_spans: Tensor | None = None,
        labels: Tensor | None = None,
        head_labels: Tensor | None = None,
        tag_labels: Tensor | None = None,
        num_items_in_batch: Tensor | int | None = None,
        **kwargs: object,
    ) -> ParserOutput:
        """Parse; in training with labels, return only the loss. `TreeCollator` builds the inputs.

        Args:
            word_spans: (batch, words, 2) each word's first and exclusive end token, padded on the
                right with -100. By default the words are the tokenizer's.
            labels, head_labels, tag_labels: (batch, words) each word's arc label, its head counted
                from 1 or 0 for the root, and its tag; -100 at padding.
        """
        if (labels is None) != (head_labels is None):
            raise ValueError("the parser needs `labels` and `head_labels`; use TreeCollator")
        return self.compute_output(
            input_ids,
            attention_mask,
            kwargs,
            word_spans=word_spans,
            labels=labels,
            head_labels=head_labels,
            tag_labels=tag_labels,
            num_items_in_batch=num_items_in_batch,
        )
