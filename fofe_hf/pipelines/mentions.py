"""The base class of the pipelines that take mentions as input, or else find them."""

from collections.abc import Iterator, Mapping
from operator import index
from typing import Any, ClassVar

from ..core.document import Document, Mention
from ..runtime.predictors.spans import DecodingOptions
from .base import Options
from .spans import FOFESpanPipeline


def parse_mention(value: Any, text: str) -> Mention:
    """Return the mention for (start, end), (start, end, label) or an entity dictionary."""
    score = candidates = None
    try:
        if isinstance(value, Mapping):
            start, end = value["start"], value["end"]
            label = value.get("entity_group") or value.get("label")
            score = value.get("score")
            candidates = value.get("candidates")
        else:
            start, end, label = (*value, "")[:3]
        start, end = index(start), index(end)
    except (TypeError, KeyError, ValueError):
        raise TypeError(
            f"a mention is (start, end), or a dict with those keys, not {value!r:.80}; "
            "for several texts, pass a list of mentions for each"
        ) from None
    if not 0 <= start < end <= len(text) or text[start:end].isspace():
        raise ValueError(f"the mention {start}-{end} is blank, or lies outside its text")
    if isinstance(candidates, str):
        raise TypeError(f"candidates are a list of ids, not {candidates!r:.80}")
    if candidates is not None:
        ids = (item["kb_id"] if isinstance(item, Mapping) else item for item in candidates)
        candidates = tuple(str(kb_id) for kb_id in ids if kb_id is not None)
    return Mention(start, end, str(label or ""), score, candidates=candidates)


class FOFEMentionPipeline(FOFESpanPipeline):
    """Takes the option `mentions`: a list for each text, or None to find that text's mentions."""

    preprocess_options: ClassVar[tuple[str, ...]] = (
        *FOFESpanPipeline.preprocess_options,
        "mentions",
    )

    def _iter_documents(self, inputs: Any, is_single: bool, options: Options) -> Iterator[Document]:
        """Yield documents that are `annotated` if their mentions were passed."""
        options = dict(options)
        mentions = options.pop("mentions", None)
        mention_lists = iter([mentions] if is_single else () if mentions is None else mentions)
        for document in super()._iter_documents(inputs, is_single, options):
            values = next(mention_lists, None if mentions is None else ...)
            if values is ...:
                raise ValueError("there are more texts than lists of mentions")
            document.annotated = values is not None
            if values is not None:
                document.mentions = [parse_mention(value, document.text) for value in values]
            yield document
        if next(mention_lists, ...) is not ...:
            raise ValueError("there are more lists of mentions than texts")

    def _forward(self, documents: list[Document], **options: Any) -> list[Document]:
        unannotated = [document for document in documents if not document.annotated]
        predictions = iter(self.predictor.find_mentions(unannotated, DecodingOptions(**options)))
        return [document if document.annotated else next(predictions) for document in documents]
