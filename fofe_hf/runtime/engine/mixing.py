"""The layers that put words in context, with the weights of their torch counterparts."""

from typing import NamedTuple

import numpy as np

from .arrays import Floats, Integers
from .checkpoint import EngineConfig, Weights
from .compiler import Compiler
from .kernels import hashing, mixing, products
from .linear import Linear, Product

MAX_ALPHA = 0.95
BIGRAM_WIDTH = 32


class Repeats(NamedTuple):
    """The words that occur more than once in their row; see `kernels.mixing.find_repeats`."""

    entries: Integers
    word_count: int


def find_repeats(keys: Integers, row_offsets: Integers, compiler: Compiler) -> Repeats:
    """Group the words of each row by key."""
    entries = np.zeros((4, len(keys)), np.int64)
    table = hashing.create_table(len(keys))
    return Repeats(entries, compiler(mixing.find_repeats)(keys, row_offsets, table, entries))


class LayerNorm:
    """Normalizes the rows of a matrix."""

    def __init__(self, weights: Weights, width: int, compiler: Compiler) -> None:
        self._weight, self._bias = weights.get_norm(width)
        self._normalize_rows = compiler(mixing.normalize_rows)

    def __call__(self, states: Floats) -> Floats:
        outputs = np.empty(states.shape, np.float32)
        self._normalize_rows(states, self._weight, self._bias, outputs)
        return outputs


class ResidualLinear:
    """Adds a linear layer's output to selected rows of a residual matrix."""

    def __init__(self, weight: Floats, bias: Floats, use_int8: bool, compiler: Compiler) -> None:
        self._linear = Linear(weight, use_int8, compiler)
        self._bias = bias
        self._add_residual = compiler(products.add_residual)

    def __call__(self, inputs: Floats, residual: Floats, residual_rows: Integers) -> Floats:
        outputs = np.empty((len(inputs), len(self._bias)), np.float32)
        self._add_residual(residual, residual_rows, *self._linear(inputs), self._bias, outputs)
        return outputs


class Bigrams:
    """Adds the embeddings of each word's pairs with its neighbors to its vector."""

    def __init__(
        self, config: EngineConfig, weights: Weights, use_int8: bool, compiler: Compiler
    ) -> None:
        self._table = weights.get_floats("table.weight", config.num_bigram_buckets, BIGRAM_WIDTH)
        weight = weights.get_floats("output.weight", config.hidden_size, 2 * BIGRAM_WIDTH)
        self._output = ResidualLinear(weight, np.zeros(len(weight), np.float32), use_int8, compiler)
        self._embed_bigrams = compiler(mixing.embed_bigrams)

    def __call__(
        self, vectors: Floats, rows: Integers, keys: Integers, row_offsets: Integers
    ) -> Floats:
        embeddings = np.empty((len(keys), 2 * BIGRAM_WIDTH), np.float32)
        self._embed_bigrams(keys, row_offsets, self._table, embeddings)
        return self._output(embeddings, vectors, rows)


class MixingLayer:
    """x + W_out glu(W_in [u, left code, right code, mean of u elsewhere]), with u = norm(x).

    W_in is split by input. Its part for u joins the codes' values in `projection`, which depends
    on one word alone; its part for the mean runs only on the words that are repeated.
    """

    def __init__(
        self,
        config: EngineConfig,
        weights: Weights,
        uses_repeats: bool,
        use_int8: bool,
        compiler: Compiler,
    ) -> None:
        self._compiler = compiler
        width = config.hidden_size
        code_width = 2 * config.code_size
        logits = weights.get_floats("alpha_logits", 2 * len(config.alphas))
        alphas = (MAX_ALPHA * np.exp(-np.logaddexp(0, -logits))).astype(np.float32)
        self._alphas = alphas.repeat(code_width // len(alphas))
        values = weights.get_floats("values.weight", len(self._alphas), width)
        values = values * np.sqrt(1 - self._alphas)[:, None]
        input_width = (2 if uses_repeats else 1) * width + len(self._alphas)
        gates, self._bias = weights.get_linear("gates", 2 * config.intermediate_size, input_width)
        own_gates, code_gates, repeat_gates = np.split(gates, [width, width + code_width], 1)

        self.norm = LayerNorm(weights, width, compiler)
        self.projection = Linear(np.concatenate([values, own_gates]), use_int8, compiler)
        self._code_gates = Linear(code_gates, use_int8, compiler)
        self._repeat_gates = Linear(repeat_gates, use_int8, compiler) if uses_repeats else None
        self._no_repeats = self._code_gates.allocate_product(0)
        output = weights.get_linear("output", width, config.intermediate_size)
        self._output = ResidualLinear(*output, use_int8, compiler)

    def __call__(
        self,
        states: Floats,
        rows: Integers,
        row_offsets: Integers,
        repeats: Repeats | None,
        projections: Product | None = None,
    ) -> Floats:
        """Return the (words, width) output for the input `states[rows]`.

        Args:
            projections: `projection(norm(states))`, if the first layer's is cached.
        """
        compiler = self._compiler
        repeat_terms = self._no_repeats
        repeated_words = rows  # Not read without repeats.
        if projections is None:
            normalized = self.norm(states)
            projections = self.projection(normalized)
            if self._repeat_gates is not None and repeats is not None and repeats.word_count:
                means = np.empty((repeats.word_count, states.shape[1]), np.float32)
                compiler(mixing.average_repeats)(normalized, repeats.entries, means)
                repeat_terms = self._repeat_gates(means)
                repeated_words = repeats.entries[0]

        codes = np.empty((len(rows), len(self._alphas)), np.float32)
        compiler(mixing.scan_contexts)(*projections, rows, row_offsets, self._alphas, codes)
        activations = np.empty((len(rows), len(self._bias) // 2), np.float32)
        compiler(mixing.apply_gates)(
            *projections,
            rows,
            *self._code_gates(codes),
            *repeat_terms,
            repeated_words,
            self._bias,
            np.empty(len(self._bias), np.float32),
            activations,
        )
        return self._output(activations, states, rows)
