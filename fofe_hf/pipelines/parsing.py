"""The dependency-parsing pipeline."""

from collections.abc import Sequence
from functools import cached_property

from ..core.constants import JsonObject
from ..core.document import Document
from ..core.trees import Tree
from ..runtime.predictors.parsing import ParsePredictor
from .base import FOFEPipeline, compute_word_spans


class FOFEParsingPipeline(FOFEPipeline):
    """Returns a text's sentences, each a list of words.

    A word has `id` (from 1), `word`, `start`, `end`, `head` (0 for the root), `deprel` and `upos`.

    Args:
        is_split_into_words: each text is the words of one sentence. Offsets refer to the words
            joined by `delimiter`, a space by default.
    """

    training_task = "parse"

    @cached_property
    def predictor(self) -> ParsePredictor:
        return ParsePredictor(self.backend)

    def preprocess(
        self, text: str | Sequence[str], is_split_into_words: bool = False, delimiter: str = " "
    ) -> Document:
        document = super().preprocess(text, is_split_into_words, delimiter)
        if not isinstance(text, str):
            words = compute_word_spans(text, delimiter)
            document.trees = [Tree(words)] if words else []
        return document

    def _forward(self, documents: list[Document]) -> list[Document]:
        return self.predictor.predict(documents)

    def postprocess(self, document: Document) -> list[list[JsonObject]]:
        return [tree.to_dicts(document.text) for tree in document.trees or ()]
