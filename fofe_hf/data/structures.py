"""Parses relations, pronoun questions and dependency trees from records."""

import re
from collections.abc import Mapping, Sequence

from ..core.constants import Span
from ..core.document import Document, Mention
from ..core.errors import InputError
from ..core.questions import Question, build_question
from ..core.relations import Relation
from ..core.trees import Tree
from .fields import Record, columns_to_rows, find_value
from .offsets import RawMention, parse_integer
from .tags import UNTYPED

_ENTITY_MARKER = re.compile(r"</?e[12]>")
_DIRECTED_LABEL = re.compile(r"(.+?)\s*\(\s*e([12])\s*,\s*e([12])\s*\)")
_NO_RELATION_LABELS = ("other", "no_relation", "none")
_HEAD_FIELDS = ("head_span", "from_id", "head")
_TAIL_FIELDS = ("child_span", "to_id", "tail", "child")
_BOOLEANS = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}


def has_entity_markers(text: str) -> bool:
    """Return whether `text` marks two mentions with SemEval's <e1> and <e2>."""
    return "<e1>" in text and "<e2>" in text


def parse_marked_text(text: str, label: object) -> Document:
    """Return the document of a text with <e1> and <e2>, and a `label` such as `Cause(e2,e1)`."""
    offsets = {}
    removed_length = 0
    for marker in _ENTITY_MARKER.finditer(text):
        offsets[marker[0]] = marker.start() - removed_length
        removed_length += len(marker[0])
    spans = {
        number: (offsets.get(f"<e{number}>", len(text)), offsets.get(f"</e{number}>", 0))
        for number in "12"
    }
    if len(_ENTITY_MARKER.findall(text)) != 4 or any(start >= end for start, end in spans.values()):
        raise InputError("expected words in <e1> and </e1>, and in <e2> and </e2>, once each")
    mentions = [Mention(start, end, UNTYPED) for start, end in spans.values()]
    document = Document("", _ENTITY_MARKER.sub("", text), mentions)
    if label is None:
        return document
    if not isinstance(label, str):
        raise InputError(f"the relation is {label!r}; pass the names of integers with --tag-names")
    match = _DIRECTED_LABEL.fullmatch(label.strip())
    name, head, tail = match.groups() if match else (label, "1", "2")
    is_related = name.strip().lower() not in _NO_RELATION_LABELS
    document.relations = [Relation(spans[head], spans[tail], name)] if is_related else []
    return document


def read_relations(
    record: Record, raw_mentions: Sequence[RawMention], mentions: Sequence[Mention]
) -> list[Relation]:
    """Return the record's relations.

    Args:
        raw_mentions: the spans as the record has them; empty if its mentions come from tags.
        mentions: the same spans, with validated offsets.
    """
    spans = [mention.span for mention in mentions]
    spans_by_id = {}
    spans_by_offsets: dict[object, Span] = {} if raw_mentions else {span: span for span in spans}
    for raw_mention, span in zip(raw_mentions, spans, strict=False):
        spans_by_offsets[raw_mention.start, raw_mention.end] = span
        if raw_mention.key is not None:
            spans_by_id[str(raw_mention.key)] = span

    def resolve_argument(item: Record, fields: Sequence[str]) -> Span:
        field = next((name for name in fields if item.get(name) is not None), fields[-1])
        reference = item.get(field)
        span = None
        if isinstance(reference, Mapping):
            span = spans_by_offsets.get((reference.get("start"), reference.get("end")))
        elif isinstance(reference, list | tuple):
            span = spans_by_offsets.get(tuple(reference[:2]))
        elif field.endswith("_id") or isinstance(reference, str):
            span = spans_by_id.get(str(reference))
        elif isinstance(reference, int) and 0 <= reference < len(spans):
            span = spans[reference]
        if span is None:
            raise InputError(f"the {field} of the relation {item!r:.80} matches no mention")
        return span

    items = record.get("relations") or ()
    relations = []
    for item in columns_to_rows(items) if isinstance(items, Mapping) else items:
        if isinstance(item, list | tuple):
            item = dict(zip(("head", "tail", "label"), item, strict=True))
        # An unlabelled Label Studio relation has only the type "relation".
        labels = find_value(item, "label", "labels", "relation", "type") or item.get("type")
        labels = labels if isinstance(labels, list) else [labels]
        if not all(isinstance(label, str | int) for label in labels):
            raise InputError(f"expected a head, a tail and a label, not {item!r:.80}")
        head = resolve_argument(item, _HEAD_FIELDS)
        tail = resolve_argument(item, _TAIL_FIELDS)
        if item.get("direction") != "left":
            relations += [Relation(head, tail, str(label)) for label in labels]
        if item.get("direction") in ("left", "bi"):
            relations += [Relation(tail, head, str(label)) for label in labels]
    return relations


def _read_gap_span(record: Record, field: str, text: str) -> Record:
    """Return the span in the columns `field` and `field`-offset of the GAP corpus."""
    word = str(find_value(record, field) or "").strip()
    offset = find_value(record, f"{field}-offset")
    if (start := parse_integer(offset)) is None:
        raise InputError(f"{field}-offset is {offset!r}; expected an integer")
    if not text.startswith(word, start):  # The table cell may have leading spaces.
        start += len(text) - len(text.lstrip())
    return {"word": word, "start": start, "end": start + len(word)}


def _parse_boolean(value: object) -> bool:
    if (result := _BOOLEANS.get(str(value).strip().lower())) is None:
        raise InputError(f"expected TRUE or FALSE, not {value!r:.40}")
    return result


def _find_candidate_index(answer: object, question: Question) -> int:
    if isinstance(answer, Mapping):
        span = (answer.get("start"), answer.get("end"))
        answer = question.spans.index(span) if span in question.spans else answer.get("word")
    if isinstance(answer, str):
        names = [name.casefold() for name in question.names]
        folded_answer = " ".join(answer.casefold().split())
        if names.count(folded_answer) == 1:
            return names.index(folded_answer)
        answer = int(folded_answer) if folded_answer.isdecimal() else answer
    if type(answer) is not int or not 0 <= answer < len(question.names):
        raise InputError(
            f"the answer {answer!r:.60} is not one of the candidates, or its 0-based index"
        )
    return answer


def read_question(record: Record, text: str, require_unique: bool = True) -> Question | None:
    """Return the question of a native, GAP or WinoGrande record, or None if it has none.

    Args:
        require_unique: reject a pronoun without offsets that occurs several times in `text`.
    """
    pronoun = find_value(record, "pronoun")
    answers = find_value(record, "answer", "label")
    candidates = find_value(record, "candidates", "options")
    if find_value(record, "A-offset") is not None:
        pronoun = _read_gap_span(record, "Pronoun", text)
        candidates = [_read_gap_span(record, field, text) for field in "AB"]
        flags = [find_value(record, f"{field}-coref") for field in "AB"]
        answers = None
        if None not in flags:
            answers = [index for index, flag in enumerate(flags) if _parse_boolean(flag)]
    elif find_value(record, "option1") is not None:
        pronoun = "_"
        candidates = [str(find_value(record, field) or "") for field in ("option1", "option2")]
        answers = {"1": 0, "2": 1, "": None}.get(str(answers or "").strip(), -1)
    elif pronoun is None and candidates is None:
        return None
    try:
        question = build_question(text, pronoun, candidates, require_unique)
    except ValueError as error:
        raise InputError(str(error)) from None
    if answers is None:
        return question
    answers = answers if isinstance(answers, list | tuple) else [answers]
    indices = {_find_candidate_index(answer, question) for answer in answers}
    return question._replace(correct_indices=tuple(sorted(indices)))


def build_tree(
    words: Sequence[Span],
    heads: Sequence[int | str],
    labels: Sequence[object] | None,
    tags: Sequence[object] | None,
) -> Tree:
    """Return the dependency tree; raise `InputError` if `heads` do not form one."""
    labels = labels or ()
    tags = tags or [None] * len(words)
    if not len(words) == len(heads) == len(labels) == len(tags):
        raise InputError(f"expected a head and a deprel for each of the {len(words)} words")
    for word_number, (head, label) in enumerate(zip(heads, labels, strict=True), 1):
        if not (str(head).isdecimal() and int(head) <= len(words)) or label in (None, "", "_"):
            raise InputError(
                f"word {word_number} has the head {head!r} and the deprel {label!r}; "
                f"expected a number from 0 to {len(words)}, and a label"
            )
    head_numbers = list(map(int, heads))
    if (root_count := head_numbers.count(0)) != 1:
        raise InputError(f"the sentence has {root_count} roots (head 0); expected one")
    # Pointer doubling: without a cycle, every word reaches the root in log(n) steps.
    ancestors = [0, *head_numbers]
    for _ in range(len(words).bit_length()):
        ancestors = [ancestors[word_number] for word_number in ancestors]
    if any(ancestors):
        raise InputError(f"the heads contain a cycle through word {max(ancestors)}")
    tag_names = [None if tag in (None, "_") else str(tag) for tag in tags]
    return Tree(words, head_numbers, list(map(str, labels)), tag_names)


def read_trees(record: Record, document: Document) -> list[Tree] | None:
    """Return the trees of a record with `sentences`, or with `tokens`, `head` and `deprel`."""
    if (heads := find_value(record, "head", "heads")) is not None:
        labels = find_value(record, "deprel", "deps", "labels")
        return [build_tree(document.words or [], heads, labels, find_value(record, "upos", "tags"))]
    if (sentences := record.get("sentences")) is None:
        return None
    trees = []
    for words in sentences:
        spans = [(word["start"], word["end"]) for word in words]
        is_inside = all(0 <= start < end <= len(document.text) for start, end in spans)
        if not is_inside or spans != sorted(spans):
            raise InputError("the words of a sentence must be inside the text, and in order")
        trees.append(build_tree_from_words(spans, words))
    return trees


def build_tree_from_words(spans: Sequence[Span], words: Sequence[Record]) -> Tree:
    """Return the tree of `words`, which have the fields `head`, `deprel` and optionally `upos`."""
    return build_tree(
        spans,
        heads=[word.get("head", "_") for word in words],
        labels=[word.get("deprel") for word in words],
        tags=[word.get("upos") for word in words],
    )
