"""spaCy's binary training format, `DocBin`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from ...core.document import Document
from ...core.errors import InputError
from ..fields import Record
from ..files import ReadOptions, get_base_name, open_binary
from ..records import SourceRecord, read_records

if TYPE_CHECKING:
    from spacy.tokens import Doc


def _convert_doc(doc: Doc, annotation: str | None) -> Record:
    """Return the record of `doc`, with the fields that `annotation` needs."""
    words = [token.text for token in doc]
    if annotation == "tags":
        fields = {"upos": [token.pos_ for token in doc], "xpos": [token.tag_ for token in doc]}
        tags = {name: [tag or None for tag in tags] for name, tags in fields.items() if any(tags)}
        return {"tokens": words, "tags": tags.get("upos") or tags.get("xpos"), **tags}
    record: dict[str, object] = {"text": doc.text, "cats": doc.cats or None}
    if annotation == "trees" and doc.has_annotation("DEP"):
        record["sentences"] = [
            [
                {
                    "start": token.idx,
                    "end": token.idx + len(token),
                    "head": 0 if token.head == token else token.head.i - sentence.start + 1,
                    "deprel": "root" if token.dep_ == "ROOT" else token.dep_,
                    "upos": token.pos_ or None,
                }
                for token in sentence
            ]
            for sentence in doc.sents
        ]
    groups = (
        {"spans": [span for group in doc.spans.values() for span in group]} if doc.spans else {}
    )
    if doc.has_annotation("ENT_IOB"):
        groups["ents"] = list(doc.ents)
        missing = (token for token in doc if not token.ent_iob_)
        record["unlabelled"] = [(token.idx, token.idx + len(token)) for token in missing]
    for name, spans in groups.items():
        record[name] = [
            {
                "start": span.start_char,
                "end": span.end_char,
                "label": span.label_,
                "kb_id": span.kb_id_,
            }
            for span in spans
        ]
    return record


def read_docbin(path: Path, options: ReadOptions) -> Iterator[Document]:
    """Read a .spacy file: entities and span groups, tags, trees or categories."""
    try:
        from spacy.tokens import DocBin
        from spacy.vocab import Vocab
    except ImportError:
        raise InputError(f"{path}: .spacy files need spaCy; install fofe-hf[spacy]") from None
    with open_binary(path) as file:
        content = file.read()
    try:
        docs = DocBin().from_bytes(content).get_docs(Vocab())
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path}: this is not a spaCy DocBin ({error!s:.80})") from None
    base_name = get_base_name(path)
    records = (
        SourceRecord(
            _convert_doc(doc, options.annotation), f"{path}, row {number}", f"{base_name}:{number}"
        )
        for number, doc in enumerate(docs, 1)
    )
    return read_records(records, options)
