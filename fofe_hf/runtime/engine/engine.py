"""The engine's entry points: raw texts to scored spans, and token ids to word states."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain, pairwise
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from safetensors.numpy import load_file

from ...core.quantization import gains_from_int8
from ...core.tokenization import Aligner, Tokens, tokenize_visible_text
from .arrays import Floats, Integers
from .checkpoint import EngineConfig, Weights, get_unsupported_reason
from .compiler import get_compiler, interpret_kernel
from .encoder import Encoder, WordLayout
from .kernels import text
from .span_head import SpanHead
from .splitter import Splitter, SplitTexts, get_offsets

# The work of one thread at a time. Its words are looked up, and the new ones computed, together.
TASK_CHARACTER_COUNT = 16_384
TASK_TOKEN_COUNT = 4096


class Spans(NamedTuple):
    """Scored spans, ordered by text and start. Offsets count code points; ends are exclusive."""

    text_indices: Integers
    starts: Integers
    ends: Integers
    labels: Integers
    scores: Floats

    def iter_rows(self) -> Iterator[tuple[int, int, int, int, float]]:
        """Return the fields of each span as Python values."""
        return zip(*[np.asarray(column).tolist() for column in self], strict=True)


class EncodedWords(NamedTuple):
    """The words of concatenated rows of tokens.

    Attributes:
        states: (words, hidden_size) the encoder's output.
        word_offsets: (words + 1,) the words' boundaries among the tokens.
        row_offsets: (rows + 1,) the rows' boundaries among the words.
    """

    states: Floats
    word_offsets: Integers
    row_offsets: Integers


def _map_tasks[T](
    function: Callable[[int, int], T], offsets: Integers, task_size: int, threads: int
) -> list[T]:
    """Call `function(first_row, end_row)` on runs of rows whose sizes sum to about `task_size`."""
    if offsets[-1] <= task_size:
        return [function(0, len(offsets) - 1)]
    first_rows = np.unique(offsets[:-1] // task_size, return_index=True)[1].tolist()
    tasks = list(pairwise([*first_rows, len(offsets) - 1]))
    if threads == 1:
        return [function(*task) for task in tasks]
    # A pool that outlived the call would have no threads after a fork.
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, *zip(*tasks, strict=True)))


class Engine:
    """Runs a FOFE encoder, and its span head if it has one, on a CPU without torch.

    Calls are thread-safe and fork-safe, and an engine can be pickled. A text's result depends on
    neither the other texts nor the number of threads.

    Args:
        config: a parsed `config.json`, or `FOFEConfig.to_dict()`.
        weights: the state dict as numpy arrays. They may be shared and must not change.
        tokenizer_json: the content of `tokenizer.json`.
        use_int8: quantize the large matrix products; otherwise compute in float32. None
            quantizes unless the model is so small that it would gain nothing.
        interpret: run the kernels without Numba. It gives the same results and starts at once,
            but takes milliseconds per word.
        use_disk_cache: keep the vocabulary's vectors on disk, keyed by the weights.
    """

    def __init__(
        self,
        config: Mapping[str, Any],
        weights: Mapping[str, np.ndarray],
        tokenizer_json: str,
        use_int8: bool | None = None,
        interpret: bool = False,
        use_disk_cache: bool = True,
    ) -> None:
        if reason := get_unsupported_reason(config, span_head=False):
            raise ValueError(f"the engine cannot run this model: {reason}")
        self.weights = weights = dict(weights)
        self._arguments = dict(config), weights, tokenizer_json, use_int8, interpret, use_disk_cache
        self.config = settings = EngineConfig.from_mapping(config)
        use_int8 = gains_from_int8(settings) if use_int8 is None else use_int8
        self._compiler = compiler = interpret_kernel if interpret else get_compiler(use_int8)
        self._splitter = Splitter(tokenizer_json, compiler, use_kernel=not interpret)
        self._encoder = Encoder(settings, Weights(weights, "fofe."), use_int8, compiler)
        self._head = None
        self._unsupported_reason = get_unsupported_reason(config)
        if "span_head.proposer.weight" in weights and not self._unsupported_reason:
            self._head = SpanHead(settings, Weights(weights, "span_head."), use_int8, compiler)
        if not interpret:
            self._load_kernels()
            if use_disk_cache:
                self._encoder.load_token_vectors()

    @classmethod
    def from_directory(cls, directory: str | PathLike[str], **options: Any) -> Self:
        """Read `config.json`, `model.safetensors` and `tokenizer.json`."""
        return cls(
            json.loads(Path(directory, "config.json").read_text("utf-8")),
            load_file(Path(directory, "model.safetensors")),
            Path(directory, "tokenizer.json").read_text("utf-8"),
            **options,
        )

    @property
    def aligner(self) -> Aligner:
        """The model's tokenizer in `tokenizers`."""
        return self._splitter.aligner

    def __reduce__(self) -> tuple[type[Self], tuple[object, ...]]:
        return type(self), self._arguments

    def _load_kernels(self) -> None:
        """Run every kernel once, so that no later call, thread or fork waits for the compiler."""
        encoded = self.encode([[0, 0]])
        if self._head is not None:
            self.find_spans([""], 1.0)
            spans = np.array([[0, 0, 1, 0]])
            scores = self._head.classify_spans(encoded.states, encoded.row_offsets, spans)
            split = self._splitter([""])
            self._select_spans(spans[:0], scores[:0], np.float32(1), 0, 0, split, split.ids)

    def find_spans(
        self,
        texts: Sequence[str],
        threshold: float,
        threads: int = 1,
        states: dict[str, Floats] | None = None,
    ) -> Spans:
        """Return the spans, which may overlap, whose best label scores at least `threshold`.

        Each text is read whole, as one row.

        Args:
            states: receives the (words, hidden_size) states of each text.
        """
        if self._head is None:
            reason = self._unsupported_reason or "it has no span head"
            raise ValueError(f"the engine cannot find spans with this model: {reason}")
        find = partial(self._find_spans, self._head, texts, np.float32(threshold), states)
        parts = _map_tasks(find, get_offsets(texts), TASK_CHARACTER_COUNT, threads)
        spans, scores = parts[0]
        if len(parts) > 1:
            spans, scores = map(np.concatenate, zip(*parts, strict=True))
        return Spans(spans[:, 0], spans[:, 1], spans[:, 2], spans[:, 3], scores)

    def _find_spans(
        self,
        head: SpanHead,
        texts: Sequence[str],
        threshold: np.float32,
        states: dict[str, Floats] | None,
        first: int,
        end: int,
    ) -> tuple[Integers, Floats]:
        """Return (spans, 4) text index, start, end and label, and scores, of `texts[first:end]`."""
        split = self._splitter(texts[first:end])
        layout = self._encoder.group_words(split.ids, split.token_offsets)
        results = []
        for batch in self._encoder.encode_batches(split.ids, layout):
            if states is not None:
                for row, (start, stop) in enumerate(pairwise(batch.row_offsets.tolist())):
                    states[texts[first + batch.first_row + row]] = batch.states[start:stop]
            for spans, scores in head.score_spans(batch.states, batch.row_offsets):
                word_offsets = layout.word_offsets[layout.row_offsets[batch.first_row] :]
                results.append(
                    self._select_spans(
                        spans, scores, threshold, first, batch.first_row, split, word_offsets
                    )
                )
        if len(results) == 1:
            return results[0]
        results.append((np.empty((0, 4), np.int64), np.empty(0, np.float32)))
        span_arrays, score_arrays = zip(*results, strict=True)
        return np.concatenate(span_arrays), np.concatenate(score_arrays)

    def _select_spans(
        self,
        spans: Integers,
        scores: Floats,
        threshold: np.float32,
        first_text_index: int,
        first_row: int,
        split: SplitTexts,
        word_offsets: Integers,
    ) -> tuple[Integers, Floats]:
        count = self._compiler(text.select_spans)(
            spans,
            scores,
            threshold,
            first_text_index + first_row,
            word_offsets,
            split.starts,
            split.ends,
            split.code_points,
            split.text_offsets[first_row:],
            self._splitter.classes,
        )
        return spans[:count], scores[:count]

    def tokenize_texts(self, texts: Sequence[str]) -> list[Tokens]:
        """Return what `Aligner.tokenize_batch` does."""
        return tokenize_visible_text(texts, self._tokenize_verbatim)

    def _tokenize_verbatim(self, texts: list[str]) -> list[Tokens]:
        split = self._splitter(texts)
        begins_word = np.zeros(len(split.ids) + 1, np.bool_)
        begins_word[self._encoder.group_words(split.ids, split.token_offsets).word_offsets] = True
        ids, starts, ends, begins = map(
            np.ndarray.tolist, (split.ids, split.starts, split.ends, begins_word)
        )
        bounds = pairwise(split.token_offsets.tolist())
        return [
            Tokens(
                text, ids[first:end], starts[first:end], ends[first:end], begins[first : end + 1]
            )
            for text, (first, end) in zip(texts, bounds, strict=True)
        ]

    def encode(self, rows: Sequence[Sequence[int]], threads: int = 1) -> EncodedWords:
        """Return the final state of each word in unpadded rows of token ids."""
        offsets = get_offsets(rows)
        token_ids = np.fromiter(chain.from_iterable(rows), np.int64, offsets[-1])
        layout = self._encoder.group_words(token_ids, offsets)

        def encode_rows(first: int, end: int) -> list[Floats]:
            row_offsets = layout.row_offsets[first : end + 1]
            word_offsets = layout.word_offsets[row_offsets[0] : row_offsets[-1] + 1]
            part = WordLayout(word_offsets, row_offsets - row_offsets[0])
            return [batch.states for batch in self._encoder.encode_batches(token_ids, part)]

        parts = _map_tasks(encode_rows, offsets, TASK_TOKEN_COUNT, threads)
        return EncodedWords(np.concatenate(list(chain.from_iterable(parts))), *layout)
