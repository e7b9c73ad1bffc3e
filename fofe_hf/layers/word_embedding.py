"""The context-independent vector of each word, computed once for each distinct word."""

from functools import cached_property

import torch
from torch import Tensor, nn

from ..configuration_fofe import FOFEConfig
from ..ops.packing import PackedWords
from .characters import AffixEmbedding, CharacterEncoder
from .dense import Dropout, Linear, build_feed_forward
from .lexicon import Lexicon, convert_case, find_rows, hash_spellings

# The token ids that `SpelledTokenVectors.weight` embeds in one call.
VOCABULARY_BATCH_SIZE = 4096


def build_character_encoder(config: FOFEConfig, unit: str) -> CharacterEncoder | None:
    """Return the character encoder, if `config.spelling_of` is `unit`: "word" or "span"."""
    if config.spelling_of != unit or not config.spelling_size or config.token_table:
        return None
    return CharacterEncoder(
        config.num_char_buckets,
        config.char_size,
        config.char_alpha if config.use_char_fofe else None,
        config.char_cnn_widths if config.use_char_cnn else (),
        config.char_cnn_filters,
    )


class PretrainedVectors(nn.Module):
    """Frozen word vectors: int8 rows with a scale each, in the order of their sorted keys."""

    keys: Tensor
    values: Tensor
    scales: Tensor

    def __init__(self, count: int, width: int) -> None:
        super().__init__()
        self.register_buffer("keys", torch.zeros(count, dtype=torch.long))
        self.register_buffer("values", torch.zeros(count + 1, width, dtype=torch.int8))
        self.register_buffer("scales", torch.zeros(count + 1, 1))

    def forward(self, keys: Tensor) -> Tensor:
        """Return (..., width), zero for a word that has no vector."""
        rows = find_rows(self.keys, keys)
        return self.values[rows] * self.scales[rows]


class LearnedVectors(nn.Module):
    """Trained vectors for the words that recur in the training text."""

    keys: Tensor

    def __init__(self, count: int, width: int) -> None:
        super().__init__()
        self.register_buffer("keys", torch.zeros(count, dtype=torch.long))
        self.table = nn.Embedding(count + 1, width)

    def forward(self, keys: Tensor, dropout: float) -> Tensor:
        """Return (words, casings, width). Dropout replaces a word by the unknown word."""
        rows = find_rows(self.keys, keys)
        if self.training:
            rows = rows * (torch.rand(len(rows), 1, device=rows.device) >= dropout)
        return self.table(rows)


class WordEmbedding(nn.Module):
    """Maps the words of a batch to vectors, as a function of their spelling alone."""

    def __init__(self, config: FOFEConfig) -> None:
        super().__init__()
        self.config = config
        self.lexicon = Lexicon(config.vocab_size, config.num_characters)
        self.vectors = PretrainedVectors(config.num_vectors, config.vector_size)
        self.learned = None
        if config.learned_word_size:
            self.learned = LearnedVectors(config.num_learned_words, config.learned_word_size)
        self.affixes = None
        if config.use_affixes:
            self.affixes = AffixEmbedding(config.num_affix_buckets, config.affix_size)
        self.spelling = build_character_encoder(config, "word")
        self.network: nn.Module = nn.Identity()
        if config.word_hidden_size:
            sizes = [config.word_feature_size, config.word_hidden_size]
            output_layer = Linear(config.word_hidden_size, config.hidden_size)
            self.network = nn.Sequential(
                Dropout(config.dropout), *build_feed_forward(sizes, config.dropout, output_layer)
            )

    def forward(self, words: PackedWords) -> tuple[Tensor, Tensor]:
        """Return (words, hidden_size) vectors, and (words,) case-insensitive keys."""
        spellings = self.lexicon.spell_words(words)
        distinct_hashes, inverse = hash_spellings(spellings).unique(return_inverse=True)
        representatives = torch.empty_like(distinct_hashes)
        representatives[inverse] = torch.arange(len(inverse), device=inverse.device)
        vectors, keys = self.embed_spellings(spellings[representatives])
        return vectors.index_select(0, inverse), keys[inverse]

    def compute_keys(self, words: PackedWords) -> Tensor:
        """Return the keys of `forward` without the vectors."""
        return hash_spellings(convert_case(self.lexicon.spell_words(words), "lower"))

    def embed_spellings(self, spellings: Tensor) -> tuple[Tensor, Tensor]:
        """Return the vectors and keys of (words, characters) spellings."""
        config = self.config
        features = []
        if config.casings:
            variants = [convert_case(spellings, casing) for casing in config.casings]
            keys = hash_spellings(torch.stack(variants, 1))
            if self.training:
                keys = keys * (torch.rand(len(keys), 1, device=keys.device) >= config.word_dropout)
            features.append(self.vectors(keys).flatten(1))
            if self.learned is not None:
                features.append(self.learned(keys, config.learned_word_dropout).flatten(1))
        if self.affixes is not None:
            features.append(self.affixes(spellings, config.dropout))
        if self.spelling is not None:
            features.append(self.spelling(spellings))
        vectors = self.network(torch.cat(features, -1)).to(self.vectors.scales.dtype)
        return vectors, hash_spellings(convert_case(spellings, "lower"))


class SpelledTokenVectors(nn.Module):
    """A read-only view of a `WordEmbedding` with the interface of `nn.Embedding`."""

    def __init__(self, embedding: WordEmbedding) -> None:
        super().__init__()
        self.embedding = embedding
        self.num_embeddings = embedding.config.vocab_size
        self.embedding_dim = embedding.config.hidden_size

    def forward(self, input_ids: Tensor) -> Tensor:
        """Return (..., hidden_size), the vector of each token as a word of its own."""
        vectors, _ = self.embedding(PackedWords.pack(input_ids.reshape(1, -1), None, None))
        return vectors.view(*input_ids.shape, self.embedding_dim)

    @cached_property
    def weight(self) -> Tensor:
        """(vocab_size, hidden_size) all tokens' vectors, computed from the current weights."""
        ids = torch.arange(self.num_embeddings, device=self.embedding.lexicon.offsets.device)
        with torch.inference_mode():
            return torch.cat([self(batch) for batch in ids.split(VOCABULARY_BATCH_SIZE)])


class TokenEmbedding(nn.Module):
    """A trained vector for each token id, which a language model's output layer can share."""

    # The table has the scale that an output layer needs; input vectors are multiplied by GAIN.
    INITIAL_STD = 0.04
    GAIN = 4.0
    lexicon = None
    vectors = None

    def __init__(self, config: FOFEConfig) -> None:
        super().__init__()
        self.config = config
        self.table = nn.Embedding(config.vocab_size, config.hidden_size)
        vars(self.table)["initial_std"] = self.INITIAL_STD

    def forward(self, words: PackedWords) -> tuple[Tensor, Tensor]:
        """Return (words, hidden_size) vectors, and the token ids as keys."""
        vectors = self.GAIN * self.table(words.ids)
        return nn.functional.dropout1d(vectors, self.config.word_dropout, self.training), words.ids

    def compute_keys(self, words: PackedWords) -> Tensor:
        """Return the keys of `forward` without the vectors."""
        return words.ids


InputEmbedding = WordEmbedding | TokenEmbedding
