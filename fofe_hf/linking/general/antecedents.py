"""Finds, for each mention, the longer mentions in its document that it may be a short form of."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import islice

from .names import ParsedName, Role, parse_name

MAX_ANTECEDENTS = 4
# The number of distinct names with a shared word that are checked for each name.
MAX_CHECKED_NAMES = 200


def _get_stems(name: ParsedName) -> frozenset[str]:
    return frozenset(
        word.stem for word in name.words if word.role < Role.TITLE or word.role == Role.LEGAL
    )


def _get_initials(name: ParsedName) -> set[str]:
    return {
        "".join(word.key[0] for word in name.words if word.role not in skipped_roles)
        for skipped_roles in ((Role.FUNCTION,), (Role.FUNCTION, Role.LEGAL), (Role.LEGAL,))
    }


def find_antecedents(names: Sequence[str]) -> list[list[int]]:
    """Return for each of `names` the indices of longer names that contain it or have its initials.

    The nearest preceding one is first; names that only follow come last.
    """
    parsed = {name: parse_name(name) for name in names}
    stems = {name: _get_stems(parsed_name) for name, parsed_name in parsed.items()}
    names_by_stem: dict[str, list[str]] = defaultdict(list)
    names_by_initials: dict[str, list[str]] = defaultdict(list)
    for name, parsed_name in parsed.items():
        if len(stems[name]) > 1:
            for stem in stems[name]:
                names_by_stem[stem].append(name)
            for initials in _get_initials(parsed_name):
                names_by_initials[initials].append(name)
    longer_names: dict[str, list[str]] = {}
    for name, parsed_name in parsed.items():
        if stems[name] and not name.islower():
            options = min((names_by_stem[stem] for stem in sorted(stems[name])), key=len)
            checked = islice(options, MAX_CHECKED_NAMES)
            longer_names[name] = [other for other in checked if stems[name] < stems[other]]
            if len(parsed_name.core_words) == 1 and parsed_name.core_words[0].is_acronym:
                expansions = names_by_initials[parsed_name.core_words[0].key]
                longer_names[name] += expansions[:MAX_CHECKED_NAMES]
    # Each name's latest index so far, or else its first.
    indices = {name: index for index, name in reversed(list(enumerate(names)))}
    antecedents = []
    for index, name in enumerate(names):
        indices[name] = index
        options_by_distance = sorted(
            (indices[other] > index, abs(indices[other] - index), indices[other])
            for other in set(longer_names.get(name, ()))
        )
        antecedents.append([other for _, _, other in options_by_distance[:MAX_ANTECEDENTS]])
    return antecedents
