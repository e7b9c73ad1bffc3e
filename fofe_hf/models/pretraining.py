"""The model that trains the encoder on unlabelled text."""

from torch import Tensor
from transformers.modeling_outputs import MaskedLMOutput

from ..heads.pretraining import PretrainingHead
from ..modeling_fofe import FOFEHeadModel


class FOFEForPreTraining(FOFEHeadModel):
    """Predicts masked words from both their contexts, or the states of another encoder."""

    auto_class_name = "AutoModelForPreTraining"
    head_name = "pretraining_head"
    head_class = PretrainingHead

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        targets: Tensor | None = None,
        num_items_in_batch: Tensor | int | None = None,
        **kwargs: object,
    ) -> MaskedLMOutput:
        """Return `logits` (batch, tokens, target_size); or, given `labels`, only a `loss`.

        Args:
            labels: (batch, tokens) the class of each word to predict, and -100 elsewhere.
            targets: (labelled tokens, target_size) regression targets, used instead of the classes.
        """
        return self.compute_output(
            input_ids,
            attention_mask,
            kwargs,
            labels=labels,
            targets=targets,
            num_items_in_batch=num_items_in_batch,
        )
