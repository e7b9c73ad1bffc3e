"""Self-contained HTML output of nested mentions and their links, for files and notebooks."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from html import escape
from typing import Any

from ...core.document import Document, Mention
from .markup import escape_control_characters, iter_segments, select_colour

_HUES = (280, 210, 135, 40, 175, 5, 80, 325, 245, 20)
_STYLE = """<style>
.fofe { font: 16px/2.4 system-ui, sans-serif; max-width: 60rem; margin: 0 auto 1.2rem; }
.fofe h2 { font-size: 12px; line-height: 1.5; margin: 0; opacity: .6; overflow-wrap: anywhere; }
.fofe p { margin: 0; white-space: pre-wrap; overflow-wrap: anywhere; }
.fofe mark { color: inherit; padding: 1px 3px; border-radius: 5px;
  background: hsl(var(--hue) 80% 55% / .2); border: 1px solid hsl(var(--hue) 60% 50%); }
.fofe mark:has(mark) { padding: 4px; }
.fofe mark:has(mark mark) { padding: 7px 4px; }
.fofe small { font-size: 10px; font-weight: 700; margin-left: 4px;
  white-space: nowrap; user-select: none; }
.fofe .error { border: 2px dashed #d22; }
</style>"""
PAGE_END = "</body>\n</html>\n"


def _escape_text(value: object) -> str:
    return escape(escape_control_characters(value))


def render_page_start(title: str) -> str:
    """Return the HTML up to <body>, with a policy that blocks scripts and external content."""
    return (
        '<!DOCTYPE html>\n<html>\n<head>\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        '<meta name="color-scheme" content="light dark">\n'
        '<meta http-equiv="Content-Security-Policy" '
        "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
        f"<title>{_escape_text(title)}</title>\n{_STYLE}\n</head>\n<body>\n"
    )


def _render_link(kb_id: str) -> str:
    url = f"https://www.wikidata.org/wiki/{kb_id}" if re.fullmatch(r"Q\d+", kb_id) else kb_id
    if not re.match("https?://", url):
        return _escape_text(kb_id)
    return f'<a href="{_escape_text(url)}" rel="noreferrer">{_escape_text(kb_id)}</a>'


def _render_paragraph(
    text: str, mentions: Sequence[Mention], errors: Collection[Mention] = ()
) -> str:
    parts = []
    for segment in iter_segments(text, mentions):
        if isinstance(segment, str):
            parts.append(_escape_text(segment))
            continue
        mention = segment.mention
        if segment.is_start:
            title = "" if mention.score is None else f' title="{mention.score:.2f}"'
            css_class = ' class="error"' if mention in errors else ""
            hue = select_colour(mention.label, _HUES)
            parts.append(f'<mark style="--hue:{hue}"{title}{css_class}>')
        else:
            link = f" {_render_link(mention.kb_id)}" if mention.kb_id else ""
            parts.append(f"<small>{_escape_text(mention.label)}{link}</small></mark>")
    return f'<p dir="auto">{"".join(parts).rstrip()}</p>'


def write_section(document: Document) -> str:
    """Format the document as a <section>, with its id as the heading."""
    heading = f"<h2>{_escape_text(document.id)}</h2>" if document.id != "" else ""
    body = _render_paragraph(document.text, document.mentions)
    return f'<section class="fofe">{heading}{body}</section>\n'


def _iter_error_sections(predicted: Document, gold: Document) -> Iterator[str]:
    """Yield a section for each line that has an error, with its gold and predicted mentions."""

    def get_match_key(mention: Mention) -> tuple[int, int, str, str | None]:
        # Only a linker has `gold_predictions`, and its links must match too.
        kb_id = mention.kb_id if predicted.gold_predictions else None
        return mention.start, mention.end, mention.label, kb_id

    # Both sets are split into lines together; gold mentions are those without a score.
    unscored = [mention._replace(score=None) for mention in gold.mentions]
    for line in Document(gold.id, gold.text, [*unscored, *predicted.mentions]).split_lines():
        references = [mention for mention in line.mentions if mention.score is None]
        predictions = [mention for mention in line.mentions if mention.score is not None]
        matches = set(map(get_match_key, references)) & set(map(get_match_key, predictions))
        if errors := {item for item in line.mentions if get_match_key(item) not in matches}:
            yield (
                f'<section class="fofe"><h2>{_escape_text(gold.id)}: gold</h2>'
                f"{_render_paragraph(line.text, references, errors)}<h2>predicted</h2>"
                f"{_render_paragraph(line.text, predictions, errors)}</section>\n"
            )


def render_error_page(predicted: Sequence[Document], gold: Sequence[Document]) -> str:
    """Return a page of the lines on which the scored predictions differ from the gold mentions."""
    pairs = zip(predicted, gold, strict=True)
    sections = [section for pair in pairs for section in _iter_error_sections(*pair)]
    summary = f"Lines with errors: {len(sections):,}. Missed and spurious mentions are dashed."
    body = f'<p class="fofe">{summary}</p>\n{"".join(sections)}'
    return render_page_start("Errors") + body + PAGE_END


class NotebookHTML(str):
    """A string that a notebook renders as HTML."""

    def _repr_html_(self) -> str:
        return str(self)


def display(text: str | Document, entities: Iterable[Mapping[str, Any]] = ()) -> NotebookHTML:
    """Return the HTML of a document, or of a text and the pipeline's `entities` for it."""
    if isinstance(text, str):
        mentions = [
            Mention(
                entity["start"],
                entity["end"],
                entity.get("entity_group") or entity["label"],
                score=entity.get("score"),
                kb_id=entity.get("kb_id"),
            )
            for entity in entities
        ]
        text = Document("", text, mentions)
    return NotebookHTML(_STYLE + write_section(text))
