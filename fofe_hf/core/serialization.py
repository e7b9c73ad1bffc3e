"""Converts documents and their annotations to JSON-serializable dictionaries."""

from .constants import JsonObject
from .document import Document, Mention


def mention_to_dict(mention: Mention, text: str) -> JsonObject:
    """Return the entity dictionary that pipelines, commands and exports all give."""
    entity = {
        "entity_group": mention.label,
        "word": text[mention.start : mention.end],
        "start": mention.start,
        "end": mention.end,
        "score": mention.score,
    }
    if mention.ranked_links:
        entity |= mention.ranked_links[0]._asdict()
    elif mention.score is None:
        del entity["score"]
    if mention.kb_id is not None:
        entity["kb_id"] = mention.kb_id
    if mention.nil_cluster is not None:
        entity["nil_cluster"] = mention.nil_cluster
    return entity


def mentions_to_dicts(document: Document) -> list[JsonObject]:
    """Return the entity dictionary of each of the document's mentions."""
    return [mention_to_dict(mention, document.text) for mention in document.mentions]


def relations_to_dicts(document: Document) -> list[JsonObject]:
    """Return each relation with its `label`, `head`, `tail` and any `score`."""
    labels = {mention.span: mention.label for mention in document.mentions}
    results = []
    for relation in document.relations or ():
        result: JsonObject = {"label": relation.label}
        for name, span in [("head", relation.head), ("tail", relation.tail)]:
            result[name] = mention_to_dict(Mention(*span, labels.get(span, "")), document.text)
            if not result[name]["entity_group"]:
                del result[name]["entity_group"]
        if relation.score is not None:
            result["score"] = relation.score
        results.append(result)
    return results


def document_to_dict(document: Document) -> JsonObject:
    """Return the record that `fofe predict` writes as JSON Lines."""
    text = document.text
    record: JsonObject = {"id": document.id, "text": text}
    if likelihood := document.likelihood:
        return record | {
            "perplexity": likelihood.perplexity,
            "log_likelihood": -likelihood.nats,
            "num_tokens": likelihood.tokens,
            "num_unknown": likelihood.unknown,
        }
    if document.label is not None:
        score = {} if document.score is None else {"score": document.score}
        return record | {"label": document.label} | score
    if document.tags is not None:
        words = [text[start:end] for start, end in document.words or ()]
        return record | {"tokens": words, "tags": document.tags}
    if document.question:
        return record | document.question.to_dict(text)
    if document.trees is not None and all(tree.heads for tree in document.trees):
        return record | {"sentences": [tree.to_dicts(text) for tree in document.trees]}
    record["entities"] = mentions_to_dicts(document)
    if document.relations is not None:
        record["relations"] = relations_to_dicts(document)
    return record
