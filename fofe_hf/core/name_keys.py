"""Normalized keys for comparing names and descriptions.

Knowledge bases store these keys, so changing a function here changes their file format.
"""

import hashlib
import re
import unicodedata
from itertools import filterfalse

_CJK = "\u2e80-\u9fff\uac00-\ud7af\U00020000-\U0003ffff"
_POSSESSIVE = re.compile(r"['\u2019]s\b")
# A space between single letters, as in "u s a", or adjacent to a CJK character.
_REMOVABLE_SPACE = re.compile(rf"(?<=\b[a-z]) (?=[a-z]\b)|(?<=[{_CJK}]) | (?=[{_CJK}])")
_QUALIFIER = re.compile(r"(?<=\S)(?:[ _]\(|\s?\uff08)[^()]+[)\uff09]\Z")
_PLURAL = re.compile(r"s\b(?<=[a-z]{3}[^s ]s)")
_CJK_RUN = re.compile(f"([{_CJK}]+)")


class _FoldingTable(dict[int, str]):
    """A lazily filled `str.translate` table that folds case, accents and punctuation."""

    def __missing__(self, code_point: int) -> str:
        folded = []
        for character in unicodedata.normalize("NFKD", chr(code_point)).casefold():
            category = unicodedata.category(character)
            if category != "Cf" and not "\u0300" <= character <= "\u036f":
                folded.append(character if category[0] in "LMN" or character in "+#" else " ")
        return self.setdefault(code_point, "".join(folded))


_FOLDING_TABLE = _FoldingTable()


def _fold_text(text: str) -> str:
    text = _POSSESSIVE.sub("", text.lower()).translate(_FOLDING_TABLE)
    return text if text.isascii() else unicodedata.normalize("NFC", text)


def fold_name(name: str) -> str:
    """Return a name without its case, accents, punctuation and possessive."""
    key = _REMOVABLE_SPACE.sub("", " ".join(_fold_text(name).split()))
    return key or "".join(name.split()).encode(errors="replace").decode()


def strip_qualifier(name: str) -> str:
    """Return "Mercury" for "Mercury (planet)"."""
    return _QUALIFIER.sub("", name)


def strip_plural(key: str) -> str:
    """Return `key` without the plural "s" of words of five or more letters, for fuzzy matching."""
    return _PLURAL.sub("", key)


def extract_ngrams(key: str) -> set[str]:
    """Return the words of `key` and their character trigrams, or bigrams for CJK characters.

    Each is a substring of `strip_plural(key)` padded with a space at both ends.
    """
    ngrams: set[str] = set()
    for word in strip_plural(key).split():
        word = f" {word} "
        ngrams.add(word)
        trigrams = [word[start : start + 3] for start in range(len(word) - 2)]
        if not word.isascii() and _CJK_RUN.search(word):
            bigrams = [word[start : start + 2] for start in range(len(word) - 1)]
            trigrams = [*filterfalse(_CJK_RUN.search, trigrams), *filter(_CJK_RUN.search, bigrams)]
        ngrams.update(trigrams)
    return ngrams


def extract_terms(text: str) -> list[str]:
    """Return the folded words of running text, with character bigrams for CJK text."""
    text = _fold_text(text)
    if text.isascii():
        return text.split()
    terms: list[str] = []
    for index, run in enumerate(_CJK_RUN.split(text)):
        if index % 2:  # `split` puts the captured CJK runs at odd indices.
            terms += [run[start : start + 2] for start in range(len(run) - 1 or 1)]
        else:
            terms += run.split()
    return terms


def hash_text(text: str) -> int:
    """Return a 56-bit hash that is stable across processes."""
    return int.from_bytes(hashlib.blake2b(ascii(text).encode(), digest_size=7).digest())


def make_nil_cluster(name: str) -> str:
    """Return the cluster id that all unlinked mentions with this name share."""
    return f"NIL{hash_text(fold_name(name)):017d}"
