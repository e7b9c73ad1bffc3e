"""The relation-extraction pipeline."""

from functools import cached_property
from typing import Any

from ..core.constants import JsonObject
from ..core.document import Document
from ..core.serialization import relations_to_dicts
from ..runtime.predictors.pairs import RelationPredictor
from .mentions import FOFEMentionPipeline


class FOFERelationPipeline(FOFEMentionPipeline):
    """Returns each text's relations: a `label`, a `score`, and the mentions `head` and `tail`.

    Args:
        mentions: relate these and find no others: (start, end), (start, end, label), or dicts
            with `start` and `end`. For several texts, a list each.
    """

    training_task = "relation"

    @cached_property
    def predictor(self) -> RelationPredictor:
        return RelationPredictor(self.backend)

    def _is_supported_model(self) -> bool:
        return bool(self.model.config.relation_labels)

    def _forward(self, documents: list[Document], **options: Any) -> list[Document]:
        with self.backend.reuse_states():
            return self.predictor.predict_from_mentions(super()._forward(documents, **options))

    def postprocess(self, document: Document) -> list[JsonObject]:
        return relations_to_dicts(document)
