"""Builds a model's tokenizer and lookup tables from the training text."""

from collections import Counter
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from transformers import PreTrainedTokenizerBase

from ..configuration_fofe import FOFEConfig
from ..core.errors import InputError
from ..core.tokenization import PATTERNS, WordSplitter, get_word_tokenizer_kind
from ..embeddings.vectors import WordVectors, build_lexicon_tables, compute_distinct_keys
from ..embeddings.word_tokenizer import build_tokenizer, extend_tokenizer
from ..layers.lexicon import find_rows
from ..tasks.loading import load_tokenizer
from .lm_tokenizer import train_tokenizer

# A word with its own token is faster, but no more accurate, than one split into characters.
MAX_TOKENIZER_WORDS = 100_000
MAX_LEARNED_WORDS = 30_000
BIGRAM_BUCKETS = 131_072
WORD_DROPOUT_WITH_VECTORS = 0.25
LARGE_CORPUS_WORDS = 1_000_000
LARGE_CORPUS_DROPOUT = 0.12
TOKEN_DROPOUT = 0.2
SMALL_CORPUS_CHARACTERS = 20_000_000
_LEARNED_KEYS = "embedding.learned.keys"
_LEARNED_TABLE = "embedding.learned.table.weight"

# "words", "whitespace", the name of a model whose tokenizer to use, or a loaded tokenizer.
type TokenizerSource = str | PreTrainedTokenizerBase | None


def _resolve_tokenizer(source: TokenizerSource) -> TokenizerSource:
    if not isinstance(source, str) or source in PATTERNS:
        return source
    tokenizer = load_tokenizer(source)
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise InputError(f"the tokenizer {source} must have a tokenizer.json")
    return tokenizer


class TokenVocabulary:
    """The vocabulary of a language model with a token table, which has no word-level tables."""

    def __init__(self, texts: Sequence[str], source: TokenizerSource, size: int | None) -> None:
        source = _resolve_tokenizer(source)
        is_loaded = not isinstance(source, str | None)
        self.base_tokenizer = source if is_loaded else train_tokenizer(texts, source, size)
        self.character_count = sum(map(len, texts))

    def get_default_settings(self, has_vectors: bool) -> dict[str, object]:
        return {}

    def get_default_dropout(self) -> float:
        """Return a dropout rate that falls to 0 for a corpus large enough to need few epochs."""
        return TOKEN_DROPOUT * min(max(2 - self.character_count / SMALL_CORPUS_CHARACTERS, 0), 1)

    def build_tokenizer(self) -> PreTrainedTokenizerBase:
        return self.base_tokenizer


class Vocabulary:
    """The words of the training text, as one tokenizer splits them."""

    def __init__(self, texts: Sequence[str], source: TokenizerSource) -> None:
        tokenizer: PreTrainedTokenizerBase = _resolve_tokenizer(source or "words")
        self.base_tokenizer = None if isinstance(tokenizer, str) else tokenizer
        self.kind = tokenizer if isinstance(tokenizer, str) else get_word_tokenizer_kind(tokenizer)
        if self.kind:
            self.counts = WordSplitter(self.kind).count(texts)
        else:
            self.counts = Counter(token for text in texts for token in tokenizer.tokenize(text))
        # Words that occur once stay out of the vocabulary, so that unknown words are trained.
        self.repeated_words = [word for word, count in self.counts.most_common() if count > 1]

    def get_default_settings(self, has_vectors: bool) -> dict[str, object]:
        """Return the config fields whose best default depends on the text."""
        single_letter_count = sum(
            count for word, count in self.counts.items() if len(word) == 1 and word.isalpha()
        )
        if 2 * single_letter_count > self.counts.total():  # Bigrams approximate Chinese words.
            return {"num_bigram_buckets": BIGRAM_BUCKETS}
        # Without more word dropout, the model relies on the vectors and learns little context.
        return {"word_dropout": WORD_DROPOUT_WITH_VECTORS} if has_vectors else {}

    def get_default_dropout(self) -> float:
        """Return the dropout rate for a corpus of this size."""
        is_large = self.counts.total() > LARGE_CORPUS_WORDS
        return LARGE_CORPUS_DROPOUT if is_large else FOFEConfig.dropout

    def build_tokenizer(self, extra_words: Sequence[str] = ()) -> PreTrainedTokenizerBase:
        """Return the tokenizer. A word tokenizer gets the repeated words and every character."""
        words = list(dict.fromkeys([*self.repeated_words, *extra_words]))[:MAX_TOKENIZER_WORDS]
        if self.base_tokenizer is None:
            return build_tokenizer(words, [*self.counts, *extra_words], str(self.kind))
        if self.kind:
            return extend_tokenizer(self.base_tokenizer, words, self.counts)
        return self.base_tokenizer

    def build_tables(
        self, tokenizer: PreTrainedTokenizerBase, vectors: WordVectors | None
    ) -> dict[str, Tensor]:
        """Return the buffers of a new `FOFEModel`."""
        vectors = vectors or WordVectors([], torch.zeros(0, 0))
        if not self.kind:
            vectors = vectors.rekey_by_token(tokenizer)
        words = self.repeated_words[:MAX_LEARNED_WORDS]
        keys, _ = compute_distinct_keys([*words, *map(str.lower, words)])
        return build_lexicon_tables(tokenizer) | vectors.build_tables() | {_LEARNED_KEYS: keys}

    def extend_encoder_state(
        self, tokenizer: PreTrainedTokenizerBase, encoder: nn.Module
    ) -> dict[str, Tensor]:
        """Return the state of `encoder` with a copy of the unknown word's row for each new word."""
        state = dict(encoder.state_dict())
        tables = self.build_tables(tokenizer, None)
        if _LEARNED_KEYS in state:
            keys = torch.cat([state[_LEARNED_KEYS], tables[_LEARNED_KEYS]]).unique()
            rows = nn.functional.pad(find_rows(state[_LEARNED_KEYS], keys), (1, 0))
            state |= {_LEARNED_KEYS: keys, _LEARNED_TABLE: state[_LEARNED_TABLE][rows]}
        return state | {name: table for name, table in tables.items() if ".lexicon." in name}
