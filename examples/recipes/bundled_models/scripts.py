"""Converts Chinese between simplified and traditional characters, one character at a time."""

from collections import Counter
from collections.abc import Sequence


def build_script_tables(texts: Sequence[str]) -> dict[str, dict[str, str]]:
    """Return each character's most frequent conversion in `texts`, according to OpenCC."""
    from opencc import OpenCC

    text, tables = "\n".join(texts), {}
    for script, configuration in {"traditional": "s2tw", "simplified": "t2s"}.items():
        # The second pass reads the traditional text that the first one produced.
        converted = OpenCC(configuration).convert(text)
        pairs = Counter(zip(text, converted, strict=True)).most_common()
        most_frequent = dict(pair for pair, _ in reversed(pairs))
        tables[script] = {old: new for old, new in most_frequent.items() if old != new}
        text = converted + text
    return tables
