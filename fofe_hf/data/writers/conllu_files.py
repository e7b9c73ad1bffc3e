"""CoNLL-U output of dependency trees."""

import re
from collections.abc import Iterator

from ...core.document import Document
from ...core.trees import Tree
from .lines import sanitize_field

_WORD_ROW = re.compile(r"\s*\d+\t")
_EMPTY_NODE = re.compile(r"\s*\d+\.\d+\t")
_UPOS_COLUMN = 3
_SYNTAX_COLUMNS = slice(6, 9)  # HEAD, DEPREL and DEPS.


def _iter_unparsed_lines(document: Document, tree: Tree, sentence_number: int) -> Iterator[str]:
    """Yield the CoNLL-U lines, without syntax, of a sentence that was read from another format."""
    document_id = sanitize_field(document.id)
    if sentence_number == 1:
        yield f"# newdoc id = {document_id}"
    yield f"# sent_id = {re.sub(r'[ /]', '_', document_id)}-{sentence_number}"
    yield f"# text = {sanitize_field(tree.get_text(document.text))}"
    next_starts = [start for start, _ in tree.words[1:]]
    for index, (start, end) in enumerate(tree.words):
        misc = "SpaceAfter=No" if next_starts[index : index + 1] == [end] else "_"
        form = " ".join(sanitize_field(document.text[start:end]).split()) or "_"
        yield "\t".join([str(index + 1), form, *["_"] * 7, misc])


def write_conllu(document: Document) -> str:
    """Format each tree. A sentence that was read from CoNLL-U keeps its other columns."""
    lines = []
    for sentence_number, tree in enumerate(document.trees or (), 1):
        predictions = zip(tree.heads, tree.labels, tree.tags, strict=True)
        for line in tree.lines or _iter_unparsed_lines(document, tree, sentence_number):
            if _WORD_ROW.match(line):
                cells = line.strip().split("\t")
                head, label, tag = next(predictions)
                if cells[_UPOS_COLUMN] == "_":
                    cells[_UPOS_COLUMN] = sanitize_field(tag or "_")
                cells[_SYNTAX_COLUMNS] = [str(head), sanitize_field(label), "_"]
                lines.append("\t".join(cells))
            elif not _EMPTY_NODE.match(line):  # Empty nodes belong to DEPS, which is cleared.
                lines.append(line.strip())
        lines.append("")
    return "".join(f"{line}\n" for line in lines)
