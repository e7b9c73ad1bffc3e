"""The entity-linking pipeline."""

from numbers import Integral
from typing import Any, ClassVar

from ..core.constants import JsonObject
from ..core.document import Document
from ..core.serialization import mentions_to_dicts
from ..linking.knowledge_base import KnowledgeBase
from ..runtime.backend import Backend
from ..runtime.predictors.general_links import GeneralLinkPredictor
from ..runtime.predictors.links import (
    BaseLinkPredictor,
    KbArgument,
    LinkPredictor,
    load_kb,
    validate_link_threshold,
)
from .base import Options
from .mentions import FOFEMentionPipeline


class FOFELinkingPipeline(FOFEMentionPipeline):
    """Finds entities as the span pipeline does, and adds `kb_id`, `kb_name` and `link_score`.

    If a mention is not in the knowledge base, the first two are None and `nil_cluster` is set.
    A trained linker ranks with its own weights, and any other span model with the general linker.

    Args:
        kb: when building the pipeline, a knowledge base or its source. It replaces a linker's own.
        find_listed_names: when building the pipeline, False turns off the general linker's search
            for the names of `kb` that the span model misses.
        link_threshold: link to the best entity only if its probability is at least this.
        mentions: link these and find no others: (start, end), (start, end, label), or dicts with
            `start`, `end` and optionally `candidates`, a list of ids; a list for each text.
        top_k: add `candidates`, the best answers in order, of which NIL may be one.
    """

    forward_options: ClassVar[tuple[str, ...]] = (
        *FOFEMentionPipeline.forward_options,
        "top_k",
        "link_threshold",
    )
    postprocess_options: ClassVar[tuple[str, ...]] = ("top_k",)
    training_task = "link"
    predictor: BaseLinkPredictor[Backend]

    def __init__(
        self,
        *args: object,
        kb: KbArgument | None = None,
        find_listed_names: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        if hasattr(self.model, "use_kb"):
            if kb is not None:
                self.model.use_kb(load_kb(kb))
            self.predictor = LinkPredictor(self.backend)
        elif kb is None:
            raise ValueError("a span model has no knowledge base; pass one, or its source, as kb=")
        else:
            self.predictor = GeneralLinkPredictor(
                self.backend, kb, find_listed_names=find_listed_names
            )

    @property
    def kb(self) -> KnowledgeBase:
        """The knowledge base that mentions are linked to."""
        return self.predictor.kb

    def _validate_options(self, options: Options) -> None:
        super()._validate_options(options)
        validate_link_threshold(options.get("link_threshold"))
        top_k = options.get("top_k", 1)
        if not (isinstance(top_k, Integral) and int(top_k) >= 1):
            raise ValueError(f"top_k is {top_k!r}; expected an integer of 1 or more")

    def _forward(
        self,
        documents: list[Document],
        top_k: int = 1,
        link_threshold: float | None = None,
        **options: Any,
    ) -> list[Document]:
        with self.backend.reuse_states():
            documents = super()._forward(documents, **options)
            return self.predictor.predict_from_mentions(documents, top_k, link_threshold)

    def postprocess(self, document: Document, top_k: int | None = None) -> list[JsonObject]:
        entities = mentions_to_dicts(document)
        if top_k:
            for entity, mention in zip(entities, document.mentions, strict=True):
                entity["candidates"] = [link._asdict() for link in mention.ranked_links]
        return entities
