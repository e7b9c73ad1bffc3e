"""Finds other forms of a mention in its document: an expansion, a longer name, or an antecedent."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from ..core.document import Mention

PLAIN, ABBREVIATION, PART, NOMINAL = range(4)
MAX_ABBREVIATION_LENGTH = 12
MAX_DEFINITION_LENGTH = 150
MAX_PART_UNITS = 6
_PARENTHETICAL = re.compile(r"[(\uff08]\s*([^()\uff08\uff09;,\n]{2,100}?)\s*[)\uff09;,]")
_WORD = re.compile(r"(?P<parenthesis>\(\s*)?(?P<word>\w+(?:[-/]\w+)*)(?(parenthesis)\s*\))")
# A word, or one character of a script without spaces.
_UNIT = re.compile(r"[\u2e80-\u9fff]|[^\s\u2e80-\u9fff]+")


class MentionForms(NamedTuple):
    """The two names by which a mention is looked up.

    Attributes:
        second: "" if `kind` is PLAIN.
        kind: ABBREVIATION or NOMINAL if `first` replaces the mention's text, which is `second`;
            PART if `first` is the mention's text, and a prefix or suffix of `second`.
    """

    first: str
    second: str
    kind: int

    @property
    def full_name(self) -> str:
        return self.second if self.kind == PART else self.first


def _extract_letters(text: str) -> list[str]:
    return [character for character in text.lower() if character.isalnum()]


def _is_abbreviation(text: str) -> bool:
    is_short = len(text) <= MAX_ABBREVIATION_LENGTH and len(text.split()) <= 2
    return is_short and text[0].isalnum() and 3 * sum(map(str.isupper, text)) >= len(text)


def _find_expansion(abbreviation: str, context: str) -> str | None:
    """Return the shortest suffix of `context` that contains the abbreviation's letters in order.

    The first letter must start a word. This is the rule of Schwartz and Hearst (2003).
    """
    letters = _extract_letters(abbreviation)
    offset = len(context)
    for index, letter in reversed(list(enumerate(letters))):
        offset -= 1
        while offset >= 0 and (
            context[offset].lower() != letter
            or (index == 0 and context[offset - 1 : offset].isalnum())
        ):
            offset -= 1
        if offset < 0:
            return None
    expansion = context[offset:]
    is_valid = len(abbreviation) < len(expansion) and len(expansion.split()) <= 2 * len(letters)
    return expansion if is_valid else None


def _can_abbreviate(abbreviation: str, name: str) -> bool:
    """Match letters in any order, as in "myotonic dystrophy (DM)", or accept a CJK `name`."""
    if len(name) <= len(abbreviation) and name.isascii():
        return False
    initials = {word[0] for word in re.findall(r"\w+", name.lower())}
    letters = [letter for letter in _extract_letters(abbreviation) if letter.isalpha()]
    return min(name) >= "\u2e80" or (letters[0] in initials and set(letters) <= set(name.lower()))


def find_abbreviations(text: str, mentions: Sequence[Mention]) -> dict[str, str]:
    """Return the expansion of each abbreviation that `text` defines with parentheses."""
    expansions: dict[str, str] = {}
    spans = sorted(((mention.start, mention.end) for mention in mentions), reverse=True)
    start_by_end = {end: start for start, end in spans}
    for match in _PARENTHETICAL.finditer(text):
        content = match[1]
        context_start = max(match.start() - MAX_DEFINITION_LENGTH, 0)
        context = text[context_start : match.start()].rstrip()
        context_end = context_start + len(context)
        name = text[start_by_end.get(context_end, context_end) : context_end]
        if _is_abbreviation(content):
            if name and _can_abbreviate(content, name):
                expansions.setdefault(content, name)
            elif expansion := _find_expansion(content, context):
                expansions.setdefault(content, expansion)
        elif name and _is_abbreviation(name) and _find_expansion(name, content) == content:
            expansions.setdefault(name, content)
    return expansions


def _find_preceding(indices: list[int], index: int) -> int:
    """Return the last of the sorted `indices` that is below `index`, or else the first."""
    return indices[max(bisect_left(indices, index) - 1, 0)]


def find_mention_forms(text: str, mentions: Sequence[Mention]) -> list[MentionForms]:
    """Return the forms of each of `mentions`, which are sorted by start."""
    expansions = find_abbreviations(text, mentions)
    names = [" ".join(text[mention.start : mention.end].split()) for mention in mentions]
    indices_by_type: dict[str, list[int]] = defaultdict(list)
    indices_by_part: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for index, (name, mention) in enumerate(zip(names, mentions, strict=True)):
        if not mention.label.endswith(".NOM"):
            indices_by_type[mention.label.removesuffix(".NAM")].append(index)
            units = _UNIT.findall(name.lower())
            for size in range(1, min(len(units), MAX_PART_UNITS + 1)):
                indices_by_part[mention.label, *units[:size]].append(index)
                indices_by_part[mention.label, *units[-size:]].append(index)

    def expand_word(match: re.Match[str]) -> str:
        if match["word"] not in expansions:
            return match[0]
        # An abbreviation in parentheses follows its expansion, so it is dropped.
        return "" if match["parenthesis"] else expansions[match["word"]]

    forms = []
    for index, (name, mention) in enumerate(zip(names, mentions, strict=True)):
        expansion = expansions.get(name) or (_WORD.sub(expand_word, name) if expansions else name)
        part = (mention.label, *_UNIT.findall(name.lower()))
        if expansion != name and expansion.strip():
            forms.append(MentionForms(expansion, name, ABBREVIATION))
        elif not name.islower() and part in indices_by_part:
            longer_name = names[_find_preceding(indices_by_part[part], index)]
            forms.append(MentionForms(name, longer_name, PART))
        else:
            forms.append(MentionForms(name, "", PLAIN))
    for index, mention in enumerate(mentions):
        entity_type = mention.label.removesuffix(".NOM")
        if entity_type != mention.label and entity_type in indices_by_type:
            antecedent = forms[_find_preceding(indices_by_type[entity_type], index)]
            forms[index] = MentionForms(antecedent.full_name, names[index], NOMINAL)
    return forms
