"""Distant supervision: labels the names of a list, and leaves uncertain words unlabelled."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress
from pathlib import Path

from ..core.document import Document, Mention
from ..core.errors import InputError
from ..core.tokenization import WordSplitter
from ..data.files import find_field_index
from ..data.formats import get_public_name
from ..data.rows import read_rows

_NAME_COLUMNS = ("name", "text", "term", "entity", "alias", "pattern")
_TYPE_COLUMNS = ("type", "label", "category", "class", "tag")
_ID_COLUMNS = ("id", "kb_id", "entity_id", "qid")
# The most frequent words, up to this fraction of all tokens, are assumed not to be unlisted names.
COMMON_TOKEN_FRACTION = 0.5
# If names are not capitalised, a word with at most this many occurrences may be an unlisted name.
MAX_RARE_COUNT = 2

# The case-folded words of a name.
type NameKey = tuple[str, ...]


def read_names(path: Path, encoding: str) -> Iterator[tuple[str, str]]:
    """Yield (name, type) from a CSV or TSV file. Without a header, those are its two columns."""
    header, rows = read_rows(path, encoding, lambda cells: None not in _find_columns(cells))
    if rows and not header:
        _reject_incomplete_header(path, rows)
    name_index, type_index = (index or 0 for index in _find_columns(header)) if header else (0, 1)
    column_count = len(header) if header else 2
    for line_number, cells in rows:
        has_columns = max(name_index, type_index) < len(cells) <= column_count
        if not (has_columns and cells[name_index] and cells[type_index]):
            raise InputError(
                f"{path}:{line_number}: expected a name and its type, "
                "or a header with a name column and a type column"
            )
        yield cells[name_index], cells[type_index]


def _find_columns(cells: list[str]) -> tuple[int | None, int | None]:
    return find_field_index(cells, _NAME_COLUMNS), find_field_index(cells, _TYPE_COLUMNS)


def _reject_incomplete_header(path: Path, rows: list[tuple[int, list[str]]]) -> None:
    """Raise if the first row is a header such as `id,name`, and not a name such as `Alias,ORG`."""
    (line_number, cells), *other_rows = rows
    has_column_name = find_field_index(cells, _NAME_COLUMNS + _ID_COLUMNS) is not None
    # A second cell that recurs in other rows, or is in upper case and no column name, is a type.
    has_type = len(cells) == 2 and (
        (cells[1].isupper() and find_field_index(cells[1:], _NAME_COLUMNS + _ID_COLUMNS) is None)
        or any(other[1:] == cells[1:] and other != cells for _, other in other_rows)
    )
    if has_type or not has_column_name:
        return
    missing = "type" if find_field_index(cells, _TYPE_COLUMNS) is None else "name"
    raise InputError(
        f"{path}:{line_number}: the list has no {missing} column; its header is {cells}. "
        "It needs the columns name and type, with types such as PER or ORG"
    )


def _fold_case(word: str) -> str:
    return unicodedata.normalize("NFKC", word).replace("\u2019", "'").casefold()


class _WordCounts:
    """The frequency and capitalisation of the words of a corpus."""

    def __init__(self, words: Iterable[str]) -> None:
        self.surface_counts = Counter(words)
        self.folded_forms = {word: _fold_case(word) for word in self.surface_counts}
        self.folded_counts: Counter[str] = Counter()
        for word, count in self.surface_counts.items():
            self.folded_counts[self.folded_forms[word]] += count
        self.common_words = set()
        remaining = COMMON_TOKEN_FRACTION * self.folded_counts.total()
        for word, count in self.folded_counts.most_common():
            remaining -= count
            if remaining < 0:
                break
            self.common_words.add(word)

    def is_usually_lowercase(self, folded: str) -> bool:
        return folded.islower() and 2 * self.surface_counts[folded] > self.folded_counts[folded]

    def is_capitalised_name(self, word: str, starts_clause: bool) -> bool:
        """Return whether `word` has capitals that the start of a clause does not explain."""
        is_explained = starts_clause and self.is_usually_lowercase(self.folded_forms[word])
        return word != word.lower() and not is_explained


class NameList:
    """Marks listed names as mentions, and words that may be unlisted names as unlabelled.

    Args:
        names: a CSV or TSV file, or (name, type) pairs.
    """

    task = "ner"

    def __init__(self, names: str | Path | Iterable[tuple[str, str]], encoding: str = "utf-8"):
        source = "the list"
        if isinstance(names, str | Path):
            source = get_public_name(names)
            names = read_names(Path(names), encoding)
        self.origin = f"labelled by matching the names in {source}"
        self.splitter = WordSplitter()
        self.types: dict[NameKey, set[str]] = {}
        lowercase_names: set[NameKey] = set()
        for name, label in names:
            spans = self.splitter.find_word_spans(name)
            if key := tuple(_fold_case(name[start:end]) for start, end in spans):
                self.types.setdefault(key, set()).add(label)
                if name == name.lower():
                    lowercase_names.add(key)
        if not self.types:
            raise InputError(f"{source} contains no names")
        if len(set.union(*self.types.values())) > len(self.types):
            raise InputError(f"{source} has more types than names; are its columns swapped?")
        # Names that are never listed in lower case. All others match in any case.
        self.capitalised_names = self.types.keys() - lowercase_names
        self.use_capitalisation = 2 * len(self.capitalised_names) > len(self.types)
        self.prefixes = {key[:end] for key in self.types for end in range(1, len(key) + 1)}
        self.name_words = {word for key in self.types for word in key}

    def __call__(self, documents: Sequence[Document]) -> list[Document]:
        word_spans = [self.splitter.find_word_spans(document.text) for document in documents]
        counts = _WordCounts(
            document.text[start:end]
            for document, spans in zip(documents, word_spans, strict=True)
            for start, end in spans
        )
        labelled = [
            self._label_document(document, spans, counts)
            for document, spans in zip(documents, word_spans, strict=True)
        ]
        if not any(document.mentions for document in labelled):
            key, types = next(iter(self.types.items()))
            raise InputError(
                f"none of the listed names occurs in the text; the first was read as "
                f"name={' '.join(key)!r} with type={min(types)!r}, so check that the list has a "
                "name column and a type column"
            )
        return labelled

    def _iter_matches(self, folded: list[str]) -> Iterator[tuple[int, int]]:
        """Yield the word ranges of the leftmost-longest matches of listed names."""
        start = 0
        while start < len(folded):
            match_end = None
            for end in range(start + 1, len(folded) + 1):
                key = tuple(folded[start:end])
                if key not in self.prefixes:
                    break
                if key in self.types:
                    match_end = end
            if match_end:
                yield start, match_end
            start = match_end or start + 1

    def _find_uncertain_words(self, words: list[str], counts: _WordCounts) -> list[bool]:
        """Return whether each word may be part of a name, before matching the list."""
        if self.use_capitalisation:
            return [
                counts.is_capitalised_name(word, index == 0 or not words[index - 1][-1].isalnum())
                for index, word in enumerate(words)
            ]
        return [
            word not in counts.common_words
            and word[0].isalpha()
            and (word in self.name_words or counts.folded_counts[word] <= MAX_RARE_COUNT)
            for word in map(counts.folded_forms.__getitem__, words)
        ]

    def _label_document(
        self, document: Document, spans: list[tuple[int, int]], counts: _WordCounts
    ) -> Document:
        words = [document.text[start:end] for start, end in spans]
        folded = [counts.folded_forms[word] for word in words]
        uncertain = self._find_uncertain_words(words, counts)
        matches = {}
        for start, end in self._iter_matches(folded):
            key = tuple(folded[start:end])
            is_capitalised = key in self.capitalised_names
            if (
                is_capitalised
                and self.use_capitalisation
                and all(map(str.islower, words[start:end]))
            ):
                continue
            # For example, the name "May" in a corpus where "may" is more frequent.
            is_homograph = is_capitalised and len(key) == 1 and counts.is_usually_lowercase(key[0])
            if len(self.types[key]) == 1 and not is_homograph:
                matches[start, end] = min(self.types[key])
            if not (self.use_capitalisation and is_homograph):
                uncertain[start:end] = [True] * (end - start)
        # A word of a listed name may connect two uncertain words, as "of" in "Bank of Bergen".
        for index in range(1, len(words) - 1):
            if uncertain[index - 1] and uncertain[index + 1] and folded[index] in self.name_words:
                uncertain[index] = True
        matched_indices = {index for start, end in matches for index in range(start, end)}
        mentions = []
        for (start, end), label in matches.items():
            # A match next to an unmatched capitalised word is probably part of a longer name.
            is_partial = self.use_capitalisation and any(
                uncertain[index] and words[index][0].isupper()
                for index in (start - 1, end)
                if 0 <= index < len(words) and index not in matched_indices
            )
            if not is_partial:
                mentions.append(Mention(spans[start][0], spans[end - 1][1], label))
                uncertain[start:end] = [False] * (end - start)
        unlabelled = list(compress(spans, uncertain))
        return Document(document.id, document.text, mentions, unlabelled, source=document.source)
