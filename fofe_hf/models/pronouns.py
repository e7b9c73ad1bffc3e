"""The model that selects the antecedent of a pronoun among candidates (Liu et al., 2016)."""

from typing import ClassVar

from torch import Tensor

from ..heads.pronoun import PronounHead, PronounOutput
from ..modeling_fofe import FOFEHeadModel


class FOFEForPronounResolution(FOFEHeadModel):
    """Scores each candidate of a pronoun. A row of a batch is one pronoun."""

    auto_class_name = "AutoModelForMultipleChoice"
    head_name = "pronoun_head"
    head_class = PronounHead
    pipelines: ClassVar[dict[str, str]] = {"pronoun-resolution": "FOFEPronounPipeline"}

    def forward(
        self,
        input_ids: Tensor,
        pairs: Tensor,
        attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        num_items_in_batch: Tensor | int | None = None,
        **kwargs: object,
    ) -> PronounOutput:
        """Score the candidates. `PronounCollator` builds the inputs.

        Args:
            pairs: (batch, candidates, 4) the first and exclusive end token of a candidate and of
                the pronoun, padded with -100.
            labels: (batch, candidates) 1 for each correct candidate, and -100 elsewhere.
        """
        return self.compute_output(
            input_ids,
            attention_mask,
            kwargs,
            pairs=pairs,
            labels=labels,
            num_items_in_batch=num_items_in_batch,
        )
