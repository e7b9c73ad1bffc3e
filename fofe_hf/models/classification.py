"""The models that label each token or the whole text, for the stock collators and pipelines."""

from typing import ClassVar

from torch import Tensor
from transformers.utils import ModelOutput

from ..compatibility import allow_in_stock_pipeline
from ..configuration_fofe import FOFEConfig
from ..heads.classification import SequenceHead, TokenHead, has_entity_tags
from ..modeling_fofe import FOFEHeadModel

# `config.transition_steps` of a tagger that replaces the head of another checkpoint.
NEW_HEAD_TRANSITION_STEPS = 3


class _FOFEClassifier(FOFEHeadModel):
    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        num_items_in_batch: Tensor | int | None = None,
        **kwargs: object,
    ) -> ModelOutput:
        """Return `logits`, and a `loss` if `labels` are given, as the stock heads do."""
        if "span_labels" in kwargs:
            raise ValueError(
                f"{type(self).__name__} cannot train on `span_labels`. For a span model, pass an "
                'id2label of entity types with "O" first, and ignore_mismatched_sizes=True, to '
                "from_pretrained"
            )
        return self.compute_output(
            input_ids, attention_mask, kwargs, labels=labels, num_items_in_batch=num_items_in_batch
        )


class FOFEForTokenClassification(_FOFEClassifier):
    """One label for each token, such as a part of speech or a BIO tag."""

    auto_class_name = "AutoModelForTokenClassification"
    head_name = "token_head"
    head_class = TokenHead
    pipelines: ClassVar[dict[str, str]] = {
        "token-classification": "FOFETaggingPipeline",
        "ner": "FOFETaggingPipeline",
    }

    def __init__(self, config: FOFEConfig) -> None:
        if config.architectures and FOFEForTokenClassification.__name__ not in config.architectures:
            config.transition_steps = config.transition_steps or NEW_HEAD_TRANSITION_STEPS
        super().__init__(config)

    def get_pipelines(self) -> dict[str, str]:
        """Labels other than entity tags use the stock pipeline."""
        return self.pipelines if has_entity_tags(self.config.id2label) else {}


class FOFEForSequenceClassification(_FOFEClassifier):
    """One label, several labels or numbers for a text, by `config.problem_type`."""

    auto_class_name = "AutoModelForSequenceClassification"
    head_name = "sequence_head"
    head_class = SequenceHead
    pipelines: ClassVar[dict[str, str]] = {
        "text-classification": "FOFEClassificationPipeline",
        "sentiment-analysis": "FOFEClassificationPipeline",
    }


allow_in_stock_pipeline("MODEL_FOR_TOKEN_CLASSIFICATION_MAPPING_NAMES", FOFEForTokenClassification)
allow_in_stock_pipeline(
    "MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING_NAMES", FOFEForSequenceClassification
)
