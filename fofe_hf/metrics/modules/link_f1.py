"""The link scorer as an `evaluate` module."""

from fofe_hf.metrics.links import link_scores

# Importing the class would make `evaluate.load` select it, as the first metric in this module.
from fofe_hf.metrics.modules import span_f1


class LinkF1(span_f1.SpanF1):
    """Takes, for each document, spans with `start`, `end`, `kb_id`, and a label or entity group."""

    metric_description = "F1 over span and link, and TAC EDL's NERC, NERLC and CEAFmC."
    fields = span_f1.SpanF1.fields | {"kb_id": "string"}
    compute_scores = staticmethod(link_scores)

    def _normalize_span(self, span: span_f1.Span) -> span_f1.Span:
        link = span.get("kb_id") or span.get("nil_cluster")
        return {**super()._normalize_span(span), "kb_id": link}
