"""Builds the word tokenizer: one token per known word, and one per character of any other word.

Spaces produce no tokens, so `Oslo, Bergen.` and `Oslo , Bergen .` have the same ids.
"""

from collections.abc import Iterable, Iterator, Sequence

from tokenizers import Tokenizer, decoders, models
from transformers import PreTrainedTokenizerFast

from ..core.tokenization import (
    CONTINUATION_PREFIX,
    WordSplitter,
    get_word_tokenizer_kind,
    is_continuation,
)

PAD = "[PAD]"
UNKNOWN = "[UNK]"

# Latin, Greek and Cyrillic letters and common punctuation are always in the vocabulary.
_ALPHABET = ["\n", *map(chr, [*range(0x21, 0x530), *range(0x1E00, 0x1F00), *range(0x2010, 0x2028)])]


def build_tokenizer(
    words: Sequence[str], spelled: Iterable[str] = (), kind: str = "words"
) -> PreTrainedTokenizerFast:
    """Return a tokenizer with a token for each of `words` and each character in `spelled`."""
    characters = _iter_character_tokens([*_ALPHABET, *words, *spelled])
    return _build_from_tokens([PAD, UNKNOWN, *words, *characters], kind)


def extend_tokenizer(
    tokenizer: PreTrainedTokenizerFast, words: Sequence[str], spelled: Iterable[str]
) -> PreTrainedTokenizerFast:
    """Return a word tokenizer with more words and characters. Existing tokens keep their ids."""
    existing = tokenizer.convert_ids_to_tokens(list(range(len(tokenizer))))
    kind = get_word_tokenizer_kind(tokenizer) or "words"
    return _build_from_tokens(
        [*existing, *words, *_iter_character_tokens([*words, *spelled])], kind
    )


def _iter_character_tokens(words: list[str]) -> Iterator[str]:
    """Yield the word-initial and the continuation token of each distinct character."""
    for character in sorted(set("".join(words))):
        yield from (character, CONTINUATION_PREFIX + character)


def _build_from_tokens(tokens: list[str], kind: str) -> PreTrainedTokenizerFast:
    vocabulary = {token: index for index, token in enumerate(dict.fromkeys(tokens))}
    backend = Tokenizer(
        models.BPE(
            vocabulary,
            merges=[],
            unk_token=UNKNOWN,
            continuing_subword_prefix=CONTINUATION_PREFIX,
            ignore_merges=True,
        )
    )
    splitter = WordSplitter(kind)
    backend.normalizer = splitter.normalizer
    backend.pre_tokenizer = splitter.pre_tokenizer
    backend.decoder = decoders.WordPiece(CONTINUATION_PREFIX, cleanup=False)
    return PreTrainedTokenizerFast(
        tokenizer_object=backend,
        pad_token=PAD,
        unk_token=UNKNOWN,
        split_special_tokens=True,
        model_input_names=["input_ids", "attention_mask"],
    )


def get_token_spellings(tokenizer: PreTrainedTokenizerFast) -> tuple[list[str], list[bool]]:
    """Return the characters of each token, and whether the token continues the previous word.

    Each token of a stock tokenizer is a separate word, spelled with its subword markers.
    """
    tokens = [token or "" for token in tokenizer.convert_ids_to_tokens(list(range(len(tokenizer))))]
    if get_word_tokenizer_kind(tokenizer) is None:
        return tokens, [False] * len(tokens)
    spellings = [token[-1] if is_continuation(token) else token for token in tokens]
    return spellings, list(map(is_continuation, tokens))
