"""Detects the languages for which a model is bundled."""

import re
from collections import Counter
from collections.abc import Sequence

MAX_SAMPLE_TEXTS = 2000
MAX_SAMPLE_CHARACTERS = 20_000
MIN_ENGLISH_SHARE = 0.06
MIN_SPANISH_SHARE = 0.03
MIN_HAN_SHARE = 0.5
MAX_KANA_PER_HAN = 0.05
# A character of a script without spaces counts as a word.
_UNSPACED = r"\u0e00-\u0eff\u3040-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W\d_{_UNSPACED}]+")
# Function words that are frequent in any genre of one language, and rare in other languages.
_ENGLISH_WORDS = re.compile(
    "the|and|of|to|with|that|this|you|are|from|it|not|they|my|his|she|what|has|were|said"
)
_SPANISH_WORDS = re.compile("el|los|las|y|del|pero|fue|muy|hay|sus|yo|también|había|según|hoy")
# Of Catalan, French, Italian, Portuguese, Galician and Welsh, which share some of the above.
_NON_SPANISH_WORDS = re.compile(
    "i|amb|els|per|les|et|du|des|est|il|di|che|della|é|do|da|em|não|uma|unha|os|yn"
)
_HAN = re.compile(r"[\u3400-\u9fff]")
_KANA = re.compile(r"[\u3041-\u3096\u30a1-\u30fa]")


def detect_language(texts: Sequence[str]) -> str | None:
    """Return "en", "es" or "zh" if `texts` are mostly in that language, and otherwise None."""
    word_counts = Counter(
        word
        for text in texts[:: len(texts) // MAX_SAMPLE_TEXTS + 1]
        for word in _WORD.findall(text[:MAX_SAMPLE_CHARACTERS].lower())
    )

    def compute_share(pattern: re.Pattern[str]) -> float:
        matches = sum(count for word, count in word_counts.items() if pattern.fullmatch(word))
        return matches / max(word_counts.total(), 1)

    han_share = compute_share(_HAN)
    if han_share > MIN_HAN_SHARE:
        return "zh" if compute_share(_KANA) < MAX_KANA_PER_HAN * han_share else None
    english_share = compute_share(_ENGLISH_WORDS)
    min_spanish_share = max(MIN_SPANISH_SHARE, english_share, 2 * compute_share(_NON_SPANISH_WORDS))
    if compute_share(_SPANISH_WORDS) > min_spanish_share:
        return "es"
    return "en" if english_share > MIN_ENGLISH_SHARE else None
