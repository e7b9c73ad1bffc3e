"""Warns when a text is in a script that the model's training text did not contain."""

import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import cached_property

from ..core.tokenization import CONTINUATION_PREFIX, Aligner, is_continuation

SAMPLED_TOKENS = 2000
SAMPLED_CHARACTERS = 1000
# A script is known if at least this share of the vocabulary's words is written in it.
MIN_VOCABULARY_SHARE = 0.015
_NON_LATIN = re.compile("[^\0-\u036f\u1e00-\u2bff]")
# Japanese mixes the scripts, so a model that knows one of them is not told about the others.
_SCRIPT_NAMES = dict.fromkeys(("Cjk", "Hiragana", "Katakana"), "CJK")


def get_script(character: str) -> str:
    """Return the script of a letter, such as "Latin", from its Unicode name."""
    plain = unicodedata.normalize("NFKC", character)[0]
    name = re.split("[ -]", unicodedata.name(plain, "Unknown"))[0].title()
    return _SCRIPT_NAMES.get(name, name)


class ScriptCheck:
    """Logs one warning for each script that dominates a text and that the model lacks."""

    def __init__(self, aligner: Aligner) -> None:
        self.aligner = aligner

    @cached_property
    def accepted_scripts(self) -> set[str]:
        """The scripts of the vocabulary's words, and those that were already reported."""
        tokenizer = self.aligner.tokenize.backend_tokenizer
        size = tokenizer.get_vocab_size()
        counts: Counter[str] = Counter()
        for token_id in range(2, size, size // SAMPLED_TOKENS + 1):
            token = tokenizer.id_to_token(token_id) or " "
            # The fallback alphabet lists each character directly before its continuation token.
            is_fallback = tokenizer.id_to_token(token_id + 1) == CONTINUATION_PREFIX + token
            if token[0].isalpha() and not is_fallback and not is_continuation(token):
                counts[get_script(token[0])] += 1
        min_count = MIN_VOCABULARY_SHARE * counts.total()
        return {script for script, count in counts.items() if count >= min_count}

    def check_texts(self, texts: Iterable[str]) -> None:
        """Check the start of each text. Other tokenizers' vocabularies say nothing of training."""
        if not self.aligner.has_continuations or not self.accepted_scripts:
            return
        knows_latin = "Latin" in self.accepted_scripts
        for text in texts:
            if knows_latin and (
                text.isascii() or not _NON_LATIN.search(text, 0, SAMPLED_CHARACTERS)
            ):
                continue
            letters = "".join(filter(str.isalpha, text[:SAMPLED_CHARACTERS]))
            sample = letters[:: len(letters) // 8 + 1]
            for script, count in Counter(map(get_script, sample)).most_common(1):
                if 2 * count > len(sample) and script not in self.accepted_scripts:
                    self.accepted_scripts.add(script)
                    logging.getLogger("fofe_hf").warning(
                        "A text is in the %s script, which this model was not trained on, so its "
                        "results are unreliable. Use a model for the text's language.",
                        script,
                    )
