"""The spaCy component "fofe", which sets `doc.ents` and `doc.spans`.

spaCy imports this module whenever it creates a `Language`, so it imports no model code until a
component runs.
"""

from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from spacy.language import Language
from spacy.tokens import Doc, Span, SpanGroup
from spacy.util import filter_spans, minibatch

from ..bundled import resolve_model

if TYPE_CHECKING:
    from ..pipelines.spans import FOFESpanPipeline


def _load_pipeline(model: str | Path, kb: str | Path | None) -> FOFESpanPipeline:
    """Return the linking pipeline if there is a `kb`, or if the model has its own."""
    from transformers import AutoConfig, pipeline

    name = resolve_model(model)
    config = AutoConfig.from_pretrained(name)
    if kb or ("FOFEForEntityLinking" in config.architectures and config.save_kb):
        return pipeline("entity-linking", model=name, kb=kb)
    return pipeline("token-classification", model=name)


class FOFEComponent:
    """Puts all mentions in `doc.spans[spans_key]`, and the outermost ones in `doc.ents`.

    A mention that starts or ends inside one of spaCy's tokens is expanded to whole tokens. Entities
    from earlier components are preserved; mentions that overlap them go to `doc.spans` only. With a
    linker or a `kb`, each span's `kb_id_` is its entity's id, or "" for NIL.
    """

    def __init__(self, model: str, spans_key: str, kb: str | None = None) -> None:
        self.model = model
        self.kb = kb
        self.spans_key = spans_key

    @cached_property
    def pipeline(self) -> FOFESpanPipeline:
        """The model, loaded on first use, since a saved spaCy pipeline has its own copy."""
        return _load_pipeline(self.model, self.kb)

    def __call__(self, doc: Doc) -> Doc:
        return next(self.pipe([doc]))

    def pipe(self, docs: Iterable[Doc], batch_size: int = 256) -> Iterator[Doc]:
        for batch in minibatch(docs, batch_size):
            predictions = self.pipeline([doc.text for doc in batch])
            for doc, entities in zip(batch, predictions, strict=True):
                scores: dict[Span, float] = {}
                for entity in entities:
                    span = doc.char_span(
                        entity["start"],
                        entity["end"],
                        entity["entity_group"],
                        kb_id=entity.get("kb_id") or "",
                        alignment_mode="expand",
                    )
                    if span:
                        scores.setdefault(span, entity["score"])
                attributes = {"scores": list(scores.values())}
                doc.spans[self.spans_key] = SpanGroup(doc, spans=list(scores), attrs=attributes)
                disjoint = [span for span in scores if not any(token.ent_type for token in span)]
                doc.ents = [*doc.ents, *filter_spans(disjoint)]
                yield doc

    def to_disk(self, path: Path, exclude: Iterable[str] = ()) -> None:
        self.pipeline.save_pretrained(path)
        if self.kb:
            from ..linking.knowledge_base import KB_FILE

            self.pipeline.kb.save(path / KB_FILE)

    def from_disk(self, path: Path, exclude: Iterable[str] = ()) -> Self:
        self.pipeline = _load_pipeline(path, path if self.kb else None)
        return self


@Language.factory(
    "fofe",
    default_config={"model": "en", "spans_key": "sc", "kb": None},
    assigns=["doc.ents", "doc.spans"],
)
def make_component(
    nlp: Language, name: str, model: str, spans_key: str, kb: str | None
) -> FOFEComponent:
    """Create the component from a bundled model's name, a directory or a Hub id."""
    return FOFEComponent(model, spans_key, kb)
