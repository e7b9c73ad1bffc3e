"""Runs an exported model."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from ...core.constants import JsonObject
from ...core.decoding import compute_softmax
from ...core.document import Document
from ...runtime.predictors.classification import TagPredictor
from ...runtime.predictors.links import LinkPredictor
from ...runtime.predictors.spans import DecodingOptions, SpanPredictor
from ...runtime.text_tagger import EntityFinder, TextTagger
from .backend import OnnxBackend


class _WordTagger(TagPredictor):
    def find_entities(
        self, texts: Sequence[str], options: DecodingOptions
    ) -> list[list[JsonObject]]:
        """Return each word with its tag, unless the tag is one of `options.ignore_labels`."""
        labels = self.backend.config.id2label
        results = []
        scored_words = self.score_words([Document("", text) for text in texts])
        for text, (spans, logits) in zip(texts, scored_words, strict=True):
            tags = [labels[label_id] for label_id in logits.argmax(1).tolist()]
            scores = compute_softmax(logits).max(1).tolist()
            words = [
                {"entity": tag, "word": text[start:end], "start": start, "end": end, "score": score}
                for (start, end), tag, score in zip(spans, tags, scores, strict=True)
                if tag not in options.ignore_labels
            ]
            results.append(words)
        return results


_PREDICTOR_CLASSES: dict[str, Callable[[OnnxBackend], EntityFinder]] = {
    "ner": SpanPredictor,
    "link": LinkPredictor,
    "tag": _WordTagger,
}


class Tagger(TextTagger):
    """Returns a list for each text: its entities, linked by a linker; or a tagger's tagged words.

    Args:
        directory: the output directory of `fofe export`.
        threads: by default one for each core.
    """

    def __init__(self, directory: str | os.PathLike[str], threads: int | None = None) -> None:
        self.directory = Path(directory).absolute()
        self.threads = threads
        backend = OnnxBackend(self.directory, threads or os.cpu_count() or 1)
        super().__init__(_PREDICTOR_CLASSES[backend.task](backend))

    def __reduce__(self) -> tuple[type, tuple[Path, int | None]]:
        return type(self), (self.directory, self.threads)
