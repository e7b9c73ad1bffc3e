"""Computes the vector of a word out of context, as `WordEmbedding` does in torch."""

import numpy as np

from ...core.spelling import KIND_COUNT, MAX_WORD_LENGTH
from .arrays import Floats, Integers
from .checkpoint import EngineConfig, Weights
from .compiler import Compiler
from .kernels import words
from .kernels.words import Characters
from .linear import Dense

# Words per call of the network, so that their features stay in the CPU cache.
WORD_BATCH_SIZE = 256


class WordNetwork:
    """Spells words from their tokens, and computes their vectors."""

    def __init__(
        self, config: EngineConfig, weights: Weights, use_int8: bool, compiler: Compiler
    ) -> None:
        self._config = config
        self._compiler = compiler
        self._load_lexicon(weights.select("lexicon"))
        self._load_embeddings(weights)
        self._load_character_encoder(weights.select("spelling"))
        self._feature_width = (
            self._embedding_width
            + self._affixes.shape[1]
            + 3 * self._code_table.shape[1]
            + sum(len(bias) for _, bias in self._convolutions)
        )
        self._layers = self._build_network(weights, use_int8) if config.word_hidden_size else []
        self.width = config.hidden_size if config.word_hidden_size else self._feature_width

    def _load_lexicon(self, weights: Weights) -> None:
        config = self._config
        self.continues = weights.get_array("continues", np.bool_, config.vocab_size)
        self._characters = weights.get_array("characters", np.int32, config.num_characters)
        self._offsets = weights.get_array("offsets", np.int64, config.vocab_size + 1)
        if self._offsets.min() < 0 or self._offsets.max() > config.num_characters:
            raise ValueError(f"lexicon.offsets must lie from 0 to {config.num_characters}")

    def _load_embeddings(self, weights: Weights) -> None:
        config = self._config
        self._casings = np.array([words.CASED, words.LOWER_CASE, words.TITLE_CASE])[
            np.array([config.use_cased, config.use_uncased, config.use_title_case])
        ]
        count = config.num_vectors
        self._vectors = (
            weights.get_array("vectors.keys", np.int64, count),
            weights.get_array("vectors.values", np.int8, count + 1, config.vector_size),
            weights.get_floats("vectors.scales", count + 1, 1),
        )
        self._learned = np.empty(0, np.int64), np.empty((1, 0), np.float32)
        if config.learned_word_size:
            count = config.num_learned_words
            self._learned = (
                weights.get_array("learned.keys", np.int64, count),
                weights.get_floats("learned.table.weight", count + 1, config.learned_word_size),
            )
        self._embedding_width = len(self._casings) * (config.vector_size + config.learned_word_size)
        self._affixes = np.empty((0, 0), np.float32)
        if config.use_affixes:
            shape = config.num_affix_buckets, config.affix_size
            self._affixes = weights.get_floats("affixes.table.weight", *shape)

    def _load_character_encoder(self, weights: Weights) -> None:
        config = self._config
        self._code_table = np.empty((0, 0), np.float32)
        self._convolutions: list[tuple[Floats, Floats]] = []
        windows = config.char_cnn_widths if config.use_char_cnn else ()
        if config.spelling_of != "word" or not (config.use_char_fofe or windows):
            return
        width = config.char_size
        kinds = weights.get_floats("kinds.weight", KIND_COUNT, width)
        buckets = weights.get_floats("characters.weight", config.num_char_buckets, width)
        table = np.concatenate([kinds, buckets])
        if config.use_char_fofe:
            self._code_table = table / 2
        for index, window in enumerate(windows):
            shape = config.char_cnn_filters, window * width
            weight, bias = weights.get_linear(f"filters.{index}", *shape)
            taps = weight.T.reshape(window, width, -1)
            self._convolutions.append((np.ascontiguousarray(table @ taps), bias))

    def _build_network(self, weights: Weights, use_int8: bool) -> list[Dense]:
        inner_width = self._config.word_hidden_size
        first = weights.get_linear("network.1", inner_width, self._feature_width)
        second = weights.get_linear("network.4", self._config.hidden_size, inner_width)
        return [
            Dense(*first, use_int8, self._compiler, use_relu=True),
            Dense(*second, use_int8, self._compiler, use_relu=False),
        ]

    def spell_words(
        self, token_ids: Integers, word_offsets: Integers
    ) -> tuple[Characters, Integers]:
        """Return (words, `MAX_WORD_LENGTH`) spellings, and (2, words) cased and lower-case keys."""
        spellings = np.zeros((len(word_offsets) - 1, MAX_WORD_LENGTH), np.int32)
        keys = np.empty((2, len(spellings)), np.int64)
        self._compiler(words.spell_words)(
            token_ids, word_offsets, self._characters, self._offsets, spellings, keys
        )
        return spellings, keys

    def compute_vectors(self, spellings: Characters) -> Floats:
        """Return (words, width) vectors."""
        if len(spellings) > WORD_BATCH_SIZE:
            batches = np.split(spellings, range(WORD_BATCH_SIZE, len(spellings), WORD_BATCH_SIZE))
            return np.concatenate([self.compute_vectors(batch) for batch in batches])
        vectors = self._compute_features(spellings)
        for layer in self._layers:
            vectors = layer(vectors)
        return vectors

    def _compute_features(self, spellings: Characters) -> Floats:
        compiler = self._compiler
        features = np.zeros((len(spellings), self._feature_width), np.float32)
        compiler(words.write_embeddings)(
            spellings, self._casings, *self._vectors, *self._learned, features
        )
        column = self._embedding_width
        if self._affixes.size:
            compiler(words.write_affixes)(spellings, self._affixes, features, column)
            column += self._affixes.shape[1]
        if self._code_table.size:
            alpha = np.float32(self._config.char_alpha)
            compiler(words.write_character_codes)(
                spellings, self._code_table, alpha, features, column
            )
            column += 3 * self._code_table.shape[1]
        for taps, bias in self._convolutions:
            response = np.empty_like(bias)
            compiler(words.write_convolution)(spellings, taps, bias, response, features, column)
            column += len(bias)
        return features
