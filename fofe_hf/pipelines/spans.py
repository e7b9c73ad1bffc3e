"""The token-classification pipeline of the span model."""

import re
from dataclasses import fields
from functools import cached_property
from typing import Any, ClassVar

from ..core.constants import JsonObject
from ..core.document import Document
from ..runtime.backend import Backend
from ..runtime.predictors.spans import DEFAULT_DECODING, DecodingOptions, SpanPredictor
from .base import FOFEPipeline, Options

DECODING_OPTIONS = tuple(field.name for field in fields(DecodingOptions))
# The input with which `evaluate.evaluator` checks that a pipeline's first result has offsets.
_PROBE = ["2003 New York Gregory"]


def _to_word_tags(text: str, entities: list[JsonObject]) -> list[JsonObject]:
    """Return an IOB2 tag for each whitespace-separated word. Outer entities take precedence."""
    words = []
    previous = None
    for match in re.finditer(r"\S+", text):
        overlapping = (
            entity
            for entity in entities
            if entity["start"] < match.end() and match.start() < entity["end"]
        )
        entity = next(overlapping, None)
        tag = f"{'I' if entity is previous else 'B'}-{entity['entity_group']}" if entity else "O"
        words.append({"entity": tag, "word": match[0], "start": match.start(), "end": match.end()})
        previous = entity
    return words


class FOFESpanPipeline(FOFEPipeline):
    """Finds the entities in texts of any length.

    Each entity has `entity_group`, `word`, `start`, `end` and `score`; `word` is `text[start:end]`.

    Args:
        threshold, decoding, nested: override the checkpoint's values.
        ignore_labels: labels to omit.
        is_split_into_words: each text is a list of words. Offsets refer to the words joined by
            `delimiter`, a space by default.
    """

    forward_options: ClassVar[tuple[str, ...]] = DECODING_OPTIONS
    training_task = "ner"

    @cached_property
    def predictor(self) -> SpanPredictor[Backend]:
        return SpanPredictor(self.backend)

    def _is_supported_model(self) -> bool:
        return self.model.head_name == "span_head"

    def _validate_options(self, options: Options) -> None:
        DecodingOptions(**{name: options[name] for name in DECODING_OPTIONS if name in options})

    def __call__(self, inputs: Any, **options: object) -> Any:
        results = super().__call__(inputs, **options)
        # `evaluate.evaluator` passes a list type of its own, and expects a tag for every word.
        is_probe = options.get("ignore_labels") == [] and type(inputs) is list
        if type(inputs).__module__.startswith("evaluate.") or (is_probe and inputs == _PROBE):
            return list(map(_to_word_tags, inputs, results))
        return results

    def _forward(self, documents: list[Document], **options: Any) -> list[Any]:
        decoding = DecodingOptions(**options) if options else DEFAULT_DECODING
        return self.predictor.find_entities([document.text for document in documents], decoding)

    def postprocess(self, entities: Any) -> list[JsonObject]:
        return entities
