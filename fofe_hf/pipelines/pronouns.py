"""The pronoun-resolution pipeline."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar

from ..core.constants import JsonObject
from ..core.document import Document
from ..core.questions import SOLVERS, build_question
from ..runtime.predictors.pairs import PronounPredictor, require_question
from .base import FOFEPipeline, Options


class FOFEPronounPipeline(FOFEPipeline):
    """Takes a dict of `text`, `pronoun` and `candidates`, or a text with the last two as options.

    Each is passed as words or as (start, end). The result has the `pronoun`, the `candidates` and
    the best one as `answer`, each with `word`, `start` and `end`; candidates also have a `score`.

    Args:
        solver: "network" (trained), "similarity" (untrained), or by default "both".
    """

    preprocess_options: ClassVar[tuple[str, ...]] = ("pronoun", "candidates")
    postprocess_options: ClassVar[tuple[str, ...]] = ("solver",)
    single_input_types: ClassVar[tuple[type, ...]] = (str, Mapping)
    training_task = "pronoun"

    @cached_property
    def predictor(self) -> PronounPredictor:
        return PronounPredictor(self.backend)

    def _validate_options(self, options: Options) -> None:
        if (solver := options.get("solver", "both")) not in SOLVERS:
            raise ValueError(f"solver is {solver!r}; expected one of {', '.join(SOLVERS)}")

    def preprocess(self, item: Any, **options: object) -> Document:  # type: ignore[override]
        fields: Options = options | dict(item if isinstance(item, Mapping) else {"text": item})
        if missing := {"text", "pronoun", "candidates"} - fields.keys():
            raise TypeError(f"each input needs a text, a pronoun and candidates: no {min(missing)}")
        document = super().preprocess(fields["text"])
        document.question = build_question(document.text, fields["pronoun"], fields["candidates"])
        return document

    def _forward(self, documents: list[Document]) -> list[Document]:
        return self.predictor.predict(documents)

    def postprocess(self, document: Document, solver: str = "both") -> JsonObject:
        return require_question(document).to_dict(document.text, solver)
