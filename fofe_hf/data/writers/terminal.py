"""Human-readable output for a terminal."""

from ...core.document import Document
from .markup import escape_control_characters, iter_segments, select_colour

_ANSI_COLOURS = (35, 34, 32, 33, 36, 31)
_ANSI_RESET = "\x1b[0m"


def _format_without_mentions(document: Document) -> str | None:
    """Format the prediction of a task that has no mentions; return None for the other tasks."""
    text = document.text
    if document.likelihood:
        return f"{document.likelihood.perplexity:.2f}\t{' '.join(text.split())}"
    if document.label is not None:
        labels = document.label if isinstance(document.label, list) else [document.label]
        return f"{', '.join(map(str, labels))}\t{' '.join(text.split())}"
    if document.tags is not None:
        words = zip(document.words or (), document.tags, strict=True)
        return " ".join(f"{text[start:end]}/{tag}" for (start, end), tag in words)
    if document.question:
        _, end = document.question.pronoun
        return f"{text[:end]} [{document.question.to_dict(text)['answer']['word']}]{text[end:]}"
    if document.trees is not None:
        return "\n".join(
            " ".join("{word}/{deprel}:{head}".format(**word) for word in tree.to_dicts(text))
            for tree in document.trees
        )
    return None


def write_text(document: Document, colour: bool) -> str:
    """Format mentions as `[Ada Lovelace PER]`, tags as `Ada/PROPN`, and a class before its text."""
    if (output := _format_without_mentions(document)) is not None:
        return escape_control_characters(output) + "\n"
    parts = []
    styles = [_ANSI_RESET if colour else ""]
    for segment in iter_segments(document.text, document.mentions):
        if isinstance(segment, str):
            parts.append(escape_control_characters(segment))
        elif segment.is_start:
            code = select_colour(segment.mention.label, _ANSI_COLOURS)
            styles.append(f"\x1b[1;{code}m" if colour else "")
            parts.append(f"{styles[-1]}[")
        else:
            styles.pop()
            link = f" {segment.mention.kb_id}" if segment.mention.kb_id else ""
            parts.append(escape_control_characters(f" {segment.mention.label}{link}]") + styles[-1])
    for relation in document.relations or ():
        head = document.text[slice(*relation.head)]
        tail = document.text[slice(*relation.tail)]
        parts.append(escape_control_characters(f"\n  {relation.label}({head}, {tail})"))
    return "".join(parts) + "\n"
