"""Converts texts to the token ids of a language model, with an end token after each line."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from .errors import InputError
from .tokenization import PlainTokenizer

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerFast


def get_nonblank_lines(texts: Iterable[str]) -> list[str]:
    """Return the non-blank lines of all texts, stripped of surrounding whitespace."""
    return [stripped for text in texts for line in text.split("\n") if (stripped := line.strip())]


def ensure_end_token(tokenizer: "PreTrainedTokenizerFast") -> None:
    """Set a missing `eos_token` to the tokenizer's separator token, or else to its line break."""
    if tokenizer.eos_token is None:
        if tokenizer.sep_token is None and tokenizer.backend_tokenizer.token_to_id("\n") is None:
            raise InputError("the tokenizer has no token to end a line with, such as an eos_token")
        tokenizer.eos_token = tokenizer.sep_token or "\n"


class LineEncoder:
    """Converts each text to ids, with the end token before it and after each of its lines."""

    def __init__(self, tokenizer: "PreTrainedTokenizerFast") -> None:
        ensure_end_token(tokenizer)
        self.tokenize = PlainTokenizer(tokenizer)
        self.end_id: int = tokenizer.eos_token_id

    def __call__(self, texts: Sequence[str]) -> list[list[int]]:
        lines_by_text = [get_nonblank_lines([text]) or [""] for text in texts]
        encodings = iter(self.tokenize([line for lines in lines_by_text for line in lines]))
        return [
            [self.end_id, *(token for _ in lines for token in (*next(encodings).ids, self.end_id))]
            for lines in lines_by_text
        ]
