"""Reads WikiExtractor output that keeps links (`--links`) as documents with linked mentions."""

import gzip
import html
import lzma
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from fofe_hf.core.document import Document, Mention

_ARTICLE = re.compile(r'(?s)<doc [^\n]*?title="([^\n]*)">\n(.*?)</doc>')
# A link's text includes the letters that follow it, as the "s" of "[[synapse]]s" does.
_LINK = re.compile(r'<a href="([^"]*)">([^<\n]*)</a>([a-z]*)')
# One article in this many is held out.
HELD_OUT_INTERVAL = 10


def normalize_title(title: str) -> str:
    """Return a title as MediaWiki stores it: unescaped, without a section, and capitalized."""
    title = " ".join(html.unescape(html.unescape(title)).replace("_", " ").split())
    title = title.partition("#")[0].strip()
    return title[:1].upper() + title[1:]


def is_held_out(title: str) -> bool:
    return zlib.crc32(title.encode()) % HELD_OUT_INTERVAL == 0


def parse_article(title: str, markup: str) -> Document:
    """Return an article's text, with a mention for each link to another article."""
    text = ""
    mentions = []
    offset = 0
    for match in _LINK.finditer(markup):
        text += markup[offset : match.start()]
        anchor = match[2] + match[3]
        target = normalize_title(unquote(match[1]))
        # A prefix such as "wikt:" or "http:" leads out of the encyclopedia.
        if target and anchor == anchor.strip() != "" and not re.match(r"\w*:\S", target):
            mentions.append(Mention(len(text), len(text) + len(anchor), "", kb_id=target))
        text += anchor
        offset = match.end()
    return Document(normalize_title(title), text + markup[offset:], mentions)


def read_articles(path: Path) -> Iterator[Document]:
    """Yield the articles of a plain, `.gz` or `.xz` file, one at a time."""
    open_file = {".gz": gzip.open, ".xz": lzma.open}.get(path.suffix, open)
    with open_file(path, "rt", encoding="utf-8") as file:
        lines = []
        for line in file:
            lines.append(line)
            if line.startswith("</doc>"):
                yield parse_article(*_ARTICLE.search("".join(lines)).groups())
                lines.clear()


def read_anchor_counts(path: Path) -> dict[str, Counter[str]]:
    """Return the count of each link text by target, from a TSV file of text, target and count."""
    counts = defaultdict(Counter)
    with gzip.open(path, "rt", encoding="utf-8", newline="\n") as file:
        for line in file:
            anchor, target, count = line.rstrip("\n").split("\t")
            if anchor.strip() and (title := normalize_title(target)):
                counts[title][anchor.strip()] += int(count)
    return counts


def read_leads(path: Path) -> dict[str, str]:
    """Return the first paragraph by title, from a TSV file of page id, title and paragraph."""
    with gzip.open(path, "rt", encoding="utf-8", newline="\n") as file:
        rows = (line.rstrip("\n").split("\t") for line in file)
        return {normalize_title(title): lead for _, title, *_, lead in rows}
