"""The span scorer as an `evaluate` module."""

from collections.abc import Hashable, Iterable, Mapping
from typing import ClassVar

import datasets
import evaluate

from fofe_hf.metrics.spans import DocumentSpans, Scores, span_scores

type Span = Mapping[str, Hashable]
type Documents = Iterable[Iterable[Span]]


class SpanF1(evaluate.Metric):
    """Takes, for each document, spans with `start`, `end`, and `label` or `entity_group`."""

    metric_description = "Precision, recall and F1 over exactly matching labelled spans."
    fields: ClassVar[dict[str, str]] = {"start": "int64", "end": "int64", "label": "string"}
    compute_scores = staticmethod(span_scores)

    def _info(self) -> evaluate.MetricInfo:
        spans = datasets.List({name: datasets.Value(dtype) for name, dtype in self.fields.items()})
        return evaluate.MetricInfo(
            description=self.metric_description,
            citation="",
            features=datasets.Features({"predictions": spans, "references": spans}),
        )

    def _normalize_span(self, span: Span) -> Span:
        label = span.get("label", span.get("entity_group"))
        return {"start": span["start"], "end": span["end"], "label": label}

    def add_batch(self, *, predictions: Documents, references: Documents, **_: object) -> None:
        """Add documents, ignoring the extra keys of the pipeline's entities."""
        super().add_batch(
            predictions=[list(map(self._normalize_span, spans)) for spans in predictions],
            references=[list(map(self._normalize_span, spans)) for spans in references],
        )

    def add(
        self,
        *,
        prediction: Iterable[Span] = (),
        reference: Iterable[Span] = (),
        **kwargs: Iterable[Span],
    ) -> None:
        """Add one document. As in `evaluate`, the keywords may also be in the plural."""
        self.add_batch(
            predictions=[kwargs.get("predictions", prediction)],
            references=[kwargs.get("references", reference)],
        )

    def _to_tuples(self, documents: Documents) -> DocumentSpans:
        return [
            [tuple(span[name] for name in self.fields) for span in spans] for spans in documents
        ]

    def _compute(self, predictions: Documents, references: Documents) -> Scores:
        return self.compute_scores(self._to_tuples(predictions), self._to_tuples(references))
