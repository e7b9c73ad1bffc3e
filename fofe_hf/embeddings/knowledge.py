"""Reads pairs of related words or phrases from ConceptNet, WordNet, COPA or two-column tables."""

import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from xml.etree import ElementTree

from ..core.errors import InputError
from ..data.files import ReadOptions, open_xml, read_lines, strip_compression_suffix
from ..data.paths import list_files
from ..data.rows import read_rows

type RelatedPair = tuple[str, str]
# A WordNet part of speech, and a byte offset in its data file.
type _SynsetId = tuple[str, str]

# WordNet's pointer symbols for hypernym, similar-to, entailment and cause.
_POINTER_SYMBOLS = ("@", "&", "*", ">")
_PARTS_OF_SPEECH = {"n": "noun", "v": "verb", "a": "adj", "s": "adj", "r": "adv"}
_COLUMN_NAMES = {"head", "tail", "relation", "word1", "word2", "cause", "effect"}
_WEIGHT = re.compile(r"[-+]?[\d.,]+([eE][-+]?\d+)?")
_CONCEPT_URI = re.compile(r"/c/[^/]+/([^/]+).*")
_NEGATED_RELATION = re.compile(r"(/r/)?(Not[A-Z]\w*|Antonym|DistinctFrom)")


def _read_wordnet(directory: Path) -> Iterator[RelatedPair]:
    """Yield adjacent lemmas of each synset, and each lemma with the synsets that it points to."""
    lemmas: dict[_SynsetId, list[str]] = {}
    targets: dict[_SynsetId, list[_SynsetId]] = {}
    for path in sorted(directory.glob("data.*")):
        for line_number, line in read_lines(path):
            if line[0].isspace():  # The licence header is indented.
                continue
            fields = line.partition("|")[0].split()
            try:
                synset = _PARTS_OF_SPEECH[fields[2]], fields[0]
                end = 4 + 2 * int(fields[3], 16)
                lemmas[synset] = [
                    lemma.partition("(")[0].replace("_", " ") for lemma in fields[4:end:2]
                ]
                targets[synset] = [
                    (_PARTS_OF_SPEECH[fields[start + 2]], fields[start + 1])
                    for start in range(end + 1, end + 1 + 4 * int(fields[end]), 4)
                    if fields[start] in _POINTER_SYMBOLS
                ]
            except ValueError, LookupError:
                raise InputError(f"{path}:{line_number}: invalid WordNet synset record") from None
    for synset, words in lemmas.items():
        yield from pairwise(words)
        for target in targets[synset]:
            if target in lemmas:
                yield from ((word, lemmas[target][0]) for word in words)


def _read_copa(path: Path) -> Iterator[RelatedPair]:
    """Yield each premise with its more plausible alternative."""
    with open_xml(path) as file:
        items = ElementTree.parse(file).findall(".//item")
    for item in items:
        answer = item.get("most-plausible-alternative", "").strip()
        yield item.findtext("p", ""), item.findtext("a2" if answer == "2" else "a1", "")


def _is_header(cells: list[str]) -> bool:
    return len(_COLUMN_NAMES.intersection(map(str.lower, cells))) > 1


def _read_table(path: Path, encoding: str) -> Iterator[RelatedPair]:
    """Yield (head, tail), skipping negated relations and weights of zero or less."""
    _, rows = read_rows(path, encoding, _is_header)
    for line_number, cells in rows:
        if cells[0].startswith("/a/"):  # A ConceptNet 5 assertion.
            cells = [_CONCEPT_URI.sub(r"\1", cell).replace("_", " ") for cell in cells[1:4]]
        elif len(cells) > 2 and _WEIGHT.fullmatch(cells[-1]):
            *cells, weight = cells
            if not re.search("[1-9]", weight) or weight.startswith("-"):
                continue
        if len(cells) not in (2, 3):
            raise InputError(
                f"{path}:{line_number}: expected a head and a tail, optionally preceded by a "
                f"relation and followed by a weight; got {len(cells)} cells"
            )
        if not (len(cells) == 3 and _NEGATED_RELATION.fullmatch(cells[0])):
            yield cells[-2], cells[-1]


def read_knowledge(source: str | Path, encoding: str = "utf-8") -> list[RelatedPair]:
    """Return the pairs in a WordNet directory, or in COPA XML files and tables."""
    pairs: list[RelatedPair] = []
    if Path(source, "data.noun").is_file():
        pairs += _read_wordnet(Path(source))
    else:
        for path in list_files(str(source), ReadOptions()):
            is_xml = strip_compression_suffix(path).suffix == ".xml"
            pairs += _read_copa(path) if is_xml else _read_table(path, encoding)
    if not pairs:
        raise InputError(f"{source}: no related pairs; expected WordNet, COPA or a table of pairs")
    return pairs
