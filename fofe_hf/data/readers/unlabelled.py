"""Formats without labels: plain text and PubMed XML."""

from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

from ...core.batching import group_by_size
from ...core.document import Document
from ...core.errors import InputError
from ..files import ReadOptions, get_base_name, open_xml, read_lines, read_whole

# The approximate length of a document with `ReadOptions.running_text`.
RUNNING_TEXT_CHARACTERS = 100_000


def read_text(path: Path, options: ReadOptions) -> Iterator[Document]:
    """Read each non-blank line as a document or, with `options.whole_files`, the whole file."""
    base_name = get_base_name(path)
    if options.whole_files:
        text = read_whole(path, options.encoding)
        yield Document(Path(base_name).stem, text, annotated=False, source=str(path))
        return
    lines = (item for item in read_lines(path, options.encoding) if not item[1].isspace())
    if options.running_text:
        groups = group_by_size(lines, lambda item: len(item[1].strip()), RUNNING_TEXT_CHARACTERS)
        lines = ((group[0][0], "".join(line for _, line in group)) for group in groups)
    for line_number, line in lines:
        yield Document(
            f"{base_name}:{line_number}",
            line.removesuffix("\n"),
            annotated=False,
            source=f"{path}:{line_number}",
        )


def read_pubmed(path: Path, options: ReadOptions) -> Iterator[Document]:
    """Read each article under its PMID, with a line for the title and each abstract section."""
    with open_xml(path) as file:
        events = ElementTree.iterparse(file, ("start", "end"))
        _, root = next(events)
        if not root.tag.startswith("Pubmed"):
            raise InputError(
                f"{path}: <{root.tag}> is not PubMed XML; to tag the raw file, pass "
                "--input-format text --whole-files"
            )
        for event, article in events:
            if event == "end" and article.tag in ("PubmedArticle", "PubmedBookArticle"):
                titles = article.findall(".//ArticleTitle") or article.findall(".//BookTitle")
                sections = [*titles[:1], *article.iterfind(".//Abstract/AbstractText")]
                text = "\n".join("".join(section.itertext()).strip() for section in sections)
                pmid = article.findtext(".//PMID", "").strip()
                yield Document(pmid, text, annotated=False, source=f"{path} (PMID {pmid})")
                root.clear()
