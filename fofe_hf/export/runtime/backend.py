"""Runs the exported graphs in ONNX Runtime, a small batch on each thread."""

import json
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from itertools import chain, pairwise
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np
import onnxruntime

from ...core.constants import Span
from ...core.decoding import select_best_labels
from ...core.tokenization import Aligner, Tokens
from ...linking.candidate_set import CandidateSet
from ...linking.candidates import CandidateFinder
from ...linking.knowledge_base import KB_FILE, KnowledgeBase
from ...runtime.backend import IndexedSpan, to_character_spans
from ...runtime.link_head import ArrayLinkHead
from .graph_inputs import build_graph_inputs
from .word_cache import LookupResult, WordCache

if TYPE_CHECKING:
    from ...configuration_fofe import FOFEConfig

SETTINGS_FILE = "settings.json"
WORD_GRAPH_FILE = "words.onnx"
CONTEXT_GRAPH_FILES = {"ner": "spans.onnx", "link": "spans.onnx", "tag": "tags.onnx"}
LINK_WEIGHTS_FILE = "link_head.npz"
# Words per batch, so that activations stay in the CPU cache.
BATCH_WORD_COUNT = 768


class GraphOutputs(NamedTuple):
    """The requested outputs for each batch of rows, and the layout of all rows.

    Attributes:
        batches: the index of the first word, and the outputs, of each batch that has words.
        token_offsets, row_offsets: (rows + 1,) the rows' boundaries among tokens and words.
        word_offsets: (words + 1,) the words' boundaries among the tokens.
    """

    batches: list[tuple[int, list[np.ndarray]]]
    token_offsets: np.ndarray
    row_offsets: np.ndarray
    word_offsets: np.ndarray


def _open_session(path: Path) -> onnxruntime.InferenceSession:
    """Return a session that runs a graph on the calling thread."""
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    options.enable_mem_pattern = False  # It would keep a plan for each input shape.
    return onnxruntime.InferenceSession(str(path), options, ["CPUExecutionProvider"])


class OnnxBackend:
    """The backend of the predictor for an export's `task`: "ner", "link" or "tag"."""

    def __init__(self, directory: Path, threads: int) -> None:
        settings = json.loads((directory / SETTINGS_FILE).read_text("utf-8"))
        self.task: str = settings["task"]
        self.threads = threads
        self.config = config = cast("FOFEConfig", SimpleNamespace(**settings))
        self.aligner = Aligner((directory / "tokenizer.json").read_text("utf-8"))
        self._begins_word = np.ones(config.vocab_size, bool)
        self._begins_word[settings["continuing_tokens"]] = False
        self._word_session = _open_session(directory / WORD_GRAPH_FILE)
        self._session = _open_session(directory / CONTEXT_GRAPH_FILES[self.task])
        self._input_names = [item.name for item in self._session.get_inputs()]
        self._cache = WordCache(self._embed_words, config.vocab_size, config.hidden_size)
        if self.task == "link":
            with np.load(directory / LINK_WEIGHTS_FILE) as weights:
                self._link_head = ArrayLinkHead(config, weights)
            kb = KnowledgeBase(directory / KB_FILE)
            self._finder = self._link_head.create_candidate_finder(kb)

    def _embed_words(self, token_ids: np.ndarray) -> list[np.ndarray]:
        return self._word_session.run(None, {"ids": token_ids})

    def _run_graph(self, rows: Sequence[Sequence[int]], output_names: list[str]) -> GraphOutputs:
        token_offsets = np.array([0, *map(len, rows)]).cumsum()
        token_ids = np.fromiter(chain.from_iterable(rows), np.int64, token_offsets[-1])
        start_mask = np.append(self._begins_word[token_ids], True)
        start_mask[token_offsets] = True
        word_offsets = start_mask.nonzero()[0]
        row_offsets = word_offsets.searchsorted(token_offsets)
        run = partial(self._run_batch, self._cache.look_up(token_ids, word_offsets), output_names)
        first_rows = np.unique(row_offsets[:-1] // BATCH_WORD_COUNT, return_index=True)[1]
        batches = [
            row_offsets[first : end + 1]
            for first, end in pairwise([*first_rows, len(rows)])
            if row_offsets[first] < row_offsets[end]
        ]
        if len(batches) > 1 and self.threads > 1:
            with ThreadPoolExecutor(self.threads) as pool:
                outputs = list(pool.map(run, batches))
        else:
            outputs = list(map(run, batches))
        return GraphOutputs(outputs, token_offsets, row_offsets, word_offsets)

    def _run_batch(
        self, words: LookupResult, output_names: list[str], row_offsets: np.ndarray
    ) -> tuple[int, list[np.ndarray]]:
        rows = words.rows[row_offsets[0] : row_offsets[-1]]
        lengths = tuple(np.diff(row_offsets).tolist())
        group_count = len(self.config.alphas)
        inputs = build_graph_inputs(words.vectors[rows], words.keys[rows], lengths, group_count)
        feed = {name: inputs[name] for name in self._input_names}
        return int(row_offsets[0]), self._session.run(output_names, feed)

    def _compute_word_outputs(self, rows: Sequence[Tokens], output_name: str) -> list[np.ndarray]:
        """Return one (words, width) output of the graph for each row, of which none is empty."""
        result = self._run_graph([row.ids for row in rows], [output_name])
        outputs = np.concatenate([output for _, (output,) in result.batches])
        return np.split(outputs, result.row_offsets[1:-1])

    def tokenize_texts(self, texts: Sequence[str]) -> list[Tokens]:
        return self.aligner.tokenize_batch(texts)

    def find_spans(self, texts: Sequence[str], threshold: float) -> Iterable[IndexedSpan]:
        encodings = self.aligner.tokenize(texts)
        result = self._run_graph([item.ids for item in encodings], ["starts", "ends", "logits"])
        spans: list[IndexedSpan] = []
        for first_word, (starts, ends, logits) in result.batches:
            mask, labels, scores = select_best_labels(logits, threshold)
            word_spans = first_word + np.stack([starts[mask], ends[mask]])
            rows = result.row_offsets.searchsorted(word_spans[0], "right") - 1
            token_spans = result.word_offsets[word_spans] - result.token_offsets[rows]
            columns = rows.tolist(), *token_spans.tolist(), labels.tolist(), scores.tolist()
            spans += zip(*columns, strict=True)
        return to_character_spans(spans, texts, encodings)

    def tag_tokens(self, rows: Sequence[Tokens]) -> list[np.ndarray]:
        return [
            logits[np.array(row.words_before[1:]) - 1]
            for row, logits in zip(rows, self._compute_word_outputs(rows, "logits"), strict=True)
        ]

    def reuse_states(self) -> AbstractContextManager[None]:
        return nullcontext()

    def encode_mentions(
        self, rows: Sequence[Tokens], mentions: Sequence[Sequence[Span]]
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        states = self._compute_word_outputs(rows, "states")
        return list(map(self._link_head.encode_mentions, states, rows, mentions))

    def get_candidate_finder(self) -> CandidateFinder:
        return self._finder

    def rank_candidates(
        self, contexts: np.ndarray, candidate_sets: Sequence[CandidateSet]
    ) -> np.ndarray:
        return self._link_head.rank_candidates(contexts, candidate_sets)
