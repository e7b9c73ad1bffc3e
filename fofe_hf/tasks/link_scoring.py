"""Scores a linker's predictions against gold ids, which may be alternative or composite ids."""

from collections.abc import Container, Sequence
from typing import NamedTuple

from ..core.document import Document, Mention
from ..core.name_keys import fold_name
from ..linking.knowledge_base import KnowledgeBase, strip_id_prefix
from ..metrics.links import link_scores
from ..metrics.spans import Scores
from .ner import select_scorable_mentions


class LinkResult(NamedTuple):
    """A linker's result on one gold mention.

    Attributes:
        accepted_ids: the entities that the gold id resolves to.
        is_strictly_correct: correct without mapping an alternative id or choosing from a composite.
        is_recalled: an accepted entity was among the candidates.
        is_unseen: the training text had no mention with this folded name.
    """

    accepted_ids: tuple[str, ...]
    is_correct: bool
    is_strictly_correct: bool
    is_recalled: bool
    is_unseen: bool


def evaluate_link(
    text: str, gold: Mention, linked: Mention, kb: KnowledgeBase, seen_keys: Container[str]
) -> LinkResult:
    """Compare the ranked links of `linked` with `gold`. A gold id outside the base is a miss.

    Args:
        seen_keys: the folded names of the linker's training mentions.
    """
    accepted_ids = kb.resolve(gold.kb_id) if gold.kb_id else ()
    predicted_id = linked.ranked_links[0].kb_id
    is_correct = predicted_id in accepted_ids if gold.kb_id else predicted_id is None
    is_same_id = (
        not predicted_id
        or gold.kb_id in (predicted_id, strip_id_prefix(predicted_id))
        or strip_id_prefix(gold.kb_id or "") == predicted_id
    )
    return LinkResult(
        accepted_ids=accepted_ids,
        is_correct=is_correct,
        is_strictly_correct=is_correct and is_same_id,
        is_recalled=any(link.kb_id in accepted_ids for link in linked.ranked_links),
        is_unseen=fold_name(text[gold.start : gold.end]) not in seen_keys,
    )


def resolve_gold_links(gold: Document, predicted: Document) -> list[Mention]:
    """Return the gold mentions with ids of the base, preferring the predicted one of several."""
    predicted_ids = {mention.span: mention.kb_id for mention in predicted.mentions}
    mentions = []
    for mention, result in zip(gold.mentions, predicted.gold_predictions, strict=True):
        kb_id = predicted_ids.get(mention.span)
        if kb_id not in result.accepted_ids:
            kb_id = next(iter(result.accepted_ids), mention.kb_id)
        mentions.append(mention._replace(kb_id=kb_id))
    return mentions


def _to_linked_spans(mentions: list[Mention]) -> list[tuple[int, int, str, str | None]]:
    return [
        (mention.start, mention.end, mention.label, mention.kb_id or mention.nil_cluster)
        for mention in mentions
    ]


def compute_linking_scores(predicted: Sequence[Document], gold: Sequence[Document]) -> Scores:
    """Return the end-to-end scores, and the accuracies on gold mentions."""
    predictions = []
    references = []
    for prediction, document in zip(predicted, gold, strict=True):
        predictions.append(
            _to_linked_spans(select_scorable_mentions(prediction.mentions, document))
        )
        references.append(_to_linked_spans(resolve_gold_links(document, prediction)))
    results = [result for document in predicted for result in document.gold_predictions]
    gold_ids = (mention.kb_id for document in gold for mention in document.mentions)
    linked_results = [result for result, kb_id in zip(results, gold_ids, strict=True) if kb_id]
    outcomes = {
        "accuracy": [result.is_correct for result in results],
        "strict_accuracy": [result.is_strictly_correct for result in results],
        "linked_accuracy": [result.is_correct for result in linked_results],
        "unseen_accuracy": [result.is_correct for result in results if result.is_unseen],
        "candidate_recall": [result.is_recalled for result in linked_results],
    }
    rates = {name: sum(values) / len(values) for name, values in outcomes.items() if values}
    return link_scores(predictions, references) | rates
