"""The model that finds and links mentions, and saves its knowledge base beside its weights."""

import os
import re
from pathlib import Path
from typing import ClassVar, Self

from torch import Tensor

from ..compatibility import find_checkpoint_file
from ..heads.link import CANDIDATE_INPUT_NAMES, LinkerOutput, LinkHead
from ..linking.knowledge_base import KB_FILE, KnowledgeBase
from ..modeling_fofe import FOFEHeadModel


class FOFEForEntityLinking(FOFEHeadModel):
    """The span model with a candidate ranker. Its checkpoint also loads as a span model."""

    auto_class_name = "AutoModelForMultipleChoice"
    head_name = "span_head"
    head_class = LinkHead
    pipelines: ClassVar[dict[str, str]] = {"entity-linking": "FOFELinkingPipeline"}

    @property
    def kb(self) -> KnowledgeBase | None:
        """The knowledge base, unless the model was saved without it."""
        return self.head.kb

    def use_kb(self, kb: KnowledgeBase | str | os.PathLike) -> None:
        """Link to this knowledge base, or to the one at this path, from now on."""
        self.head.kb = KnowledgeBase(kb) if isinstance(kb, str | os.PathLike) else kb

    @classmethod
    def from_pretrained(  # type: ignore[override]
        cls,
        pretrained_model_name_or_path: str | os.PathLike,
        *args: object,
        kb: KnowledgeBase | str | os.PathLike | None = None,
        **kwargs: object,
    ) -> Self:
        """Load the model, and open the knowledge base `kb`, or else the one saved with it."""
        checkpoint = pretrained_model_name_or_path
        result = super().from_pretrained(checkpoint, *args, **kwargs)
        model = result[0] if isinstance(result, tuple) else result
        if kb is None and checkpoint is not None and model.config.save_kb:
            kb = find_checkpoint_file(checkpoint, KB_FILE, **kwargs)
        if kb is not None:
            model.use_kb(kb)
        return result

    def save_files(self, directory: Path, is_main_process: bool, **kwargs: object) -> None:
        """Save the knowledge base too, unless `save_kb` is off or this is a Trainer checkpoint."""
        super().save_files(directory, is_main_process, **kwargs)
        should_save_kb = self.config.save_kb and not re.fullmatch(r"checkpoint-\d+", directory.name)
        if (
            should_save_kb
            and self.kb is not None
            and self.should_save_on_this_rank(is_main_process)
        ):
            self.kb.save(directory / KB_FILE)

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        span_labels: Tensor | None = None,
        link_labels: Tensor | None = None,
        negative_seeds: Tensor | None = None,
        mentions: Tensor | None = None,
        num_items_in_batch: Tensor | int | None = None,
        **kwargs: object,
    ) -> LinkerOutput:
        """Score spans as the span model does, and the candidates of `mentions`.

        `fofe_hf.data.LinkCollator` builds all these inputs.

        Args:
            mentions: (batch, mentions, 2) first and exclusive end token, padded with -100.
            link_labels: (batch, mentions, 1 + candidates) 1 for each correct answer, NIL first. A
                mention without one adds no loss.
            candidates: (valid mentions, candidates) entity indices, padded with -100.
            candidate_features: (valid candidates, features).
            entity_words, entity_weights: the concatenated keys and weights of the entities' words.
            entity_sizes: (entities,) the number of words of each entity.
        """
        return self.compute_output(
            input_ids,
            attention_mask,
            kwargs,
            labels=labels,
            span_labels=span_labels,
            negative_seeds=negative_seeds,
            num_items_in_batch=num_items_in_batch,
            mentions=mentions,
            link_labels=link_labels,
            **{name: kwargs[name] for name in CANDIDATE_INPUT_NAMES if name in kwargs},
        )
