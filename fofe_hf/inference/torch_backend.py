"""Runs every head of a torch model for the predictors."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from transformers.utils import ModelOutput

from ..core.constants import IGNORE_INDEX, Span
from ..core.decoding import iter_scored_spans
from ..core.tokenization import Aligner, FastTokenizer, Tokens
from ..heads.ensembling import combine_labels
from ..heads.link_inputs import build_candidate_inputs
from ..layers.dense import has_fast_bfloat16
from ..linking.candidate_set import CandidateSet
from ..linking.candidates import CandidateFinder
from ..ops.batching import batch_by_length, build_padded_inputs, pad_rows
from ..ops.packing import PackedWords
from ..runtime.backend import IndexedSpan, ParseResult, to_character_spans

if TYPE_CHECKING:
    from ..configuration_fofe import FOFEConfig
    from ..modeling_fofe import FOFEHeadModel

Result = TypeVar("Result")
# What heads take: (words, hidden_size) states, the words' indices and the embedding module.
EncoderOutput = tuple[Tensor, PackedWords, nn.Module]


@cache
def _use_one_thread_after_fork() -> None:
    """Prevent a deadlock: a forked child inherits torch's OpenMP pool without its threads."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))


def _to_numpy(tensor: Tensor) -> np.ndarray:
    return tensor.float().cpu().numpy()


def _order_by_index(results: Iterable[tuple[int, Result]]) -> list[Result]:
    return [result for _, result in sorted(results, key=lambda item: item[0])]


class TorchBackend:
    """A `Backend` that runs the model in torch, in batches of rows of similar length.

    Args:
        use_reduced_precision: on a CPU with native bfloat16, use it for spans, links, pairs and
            trees. The model's weights stay as they are.
    """

    def __init__(
        self, model: "FOFEHeadModel", tokenizer: FastTokenizer, use_reduced_precision: bool = True
    ) -> None:
        self.model = model
        self.aligner = Aligner(tokenizer)
        self.use_reduced_precision = use_reduced_precision
        _use_one_thread_after_fork()

    @property
    def config(self) -> "FOFEConfig":
        return self.model.config

    @contextmanager
    def _enter_inference(self, allow_bfloat16: bool) -> Iterator[None]:
        enabled = allow_bfloat16 and self.use_reduced_precision and self.model.device.type == "cpu"
        enabled = enabled and has_fast_bfloat16(use_cpu=True)
        with torch.inference_mode(), torch.autocast("cpu", enabled=enabled):
            yield

    def _iter_batches(
        self, rows: Sequence[Sequence[int]], **spans: Sequence[Sequence[Sequence[int]]]
    ) -> Iterator[tuple[list[int], dict[str, Tensor]]]:
        """Yield row indices with their padded inputs. `spans` are further inputs of each row."""
        device = self.model.device
        for indices in batch_by_length(list(map(len, rows)), device):
            inputs = build_padded_inputs([rows[index] for index in indices])
            for name, row_spans in spans.items():
                selected = [row_spans[index] for index in indices]
                inputs[name] = pad_rows(selected, IGNORE_INDEX, len(selected[0][0]))
            yield indices, {name: tensor.to(device) for name, tensor in inputs.items()}

    def _encode(
        self, member: "FOFEHeadModel", rows: Sequence[Tokens], inputs: dict[str, Tensor]
    ) -> EncoderOutput:
        """Run the encoder of the model, or of an ensemble's member, on a batch of `rows`."""
        return member.fofe.encode_tokens(inputs["input_ids"], inputs["attention_mask"])

    def _run_model(self, rows: Sequence[Tokens], inputs: dict[str, Tensor]) -> ModelOutput:
        """Run the encoder and the head on a batch of `rows`."""
        return self.model(**inputs)

    def _iter_outputs(
        self,
        rows: Sequence[Tokens],
        allow_bfloat16: bool,
        **spans: Sequence[Sequence[Sequence[int]]],
    ) -> Iterator[tuple[list[int], ModelOutput]]:
        """Yield row indices with the model's output for them."""
        for indices, inputs in self._iter_batches([row.ids for row in rows], **spans):
            with self._enter_inference(allow_bfloat16):
                output = self._run_model([rows[index] for index in indices], inputs)
            yield indices, output

    def reuse_states(self) -> AbstractContextManager[None]:
        return nullcontext()

    def tokenize_texts(self, texts: Sequence[str]) -> list[Tokens]:
        return self.aligner.tokenize_batch(texts)

    def find_spans(self, texts: Sequence[str], threshold: float) -> Iterable[IndexedSpan]:
        encodings = self.aligner.tokenize(texts)
        spans: list[IndexedSpan] = []
        for indices, inputs in self._iter_batches([encoding.ids for encoding in encodings]):
            with self._enter_inference(allow_bfloat16=True):
                output = self.model(**inputs)
            scored = iter_scored_spans(
                _to_numpy(output.logits), output.spans.cpu().numpy(), threshold
            )
            spans += [
                (indices[row], start, end, label, score) for row, start, end, label, score in scored
            ]
        return to_character_spans(spans, texts, encodings)

    def tag_tokens(self, rows: Sequence[Tokens]) -> list[np.ndarray]:
        results: list[tuple[int, np.ndarray]] = []
        for indices, output in self._iter_outputs(rows, allow_bfloat16=False):
            results += zip(indices, _to_numpy(output.logits), strict=True)
        return _order_by_index(results)

    def pool_spans(self, rows: Sequence[Tokens], spans: Sequence[Span]) -> np.ndarray:
        results: list[tuple[int, np.ndarray]] = []
        row_spans = [[span] for span in spans]
        for indices, inputs in self._iter_batches([row.ids for row in rows], spans=row_spans):
            batch = [rows[index] for index in indices]
            parts = []
            with self._enter_inference(allow_bfloat16=False):
                for member in self.model.get_members():
                    states, words, _ = self._encode(member, batch, inputs)
                    starts, ends = words.to_word_spans(inputs["spans"])
                    pooled = [
                        words.pool_spans(states, starts, ends, mode) for mode in ("mean", "max")
                    ]
                    parts.append(torch.stack(pooled, 1))
            results += zip(indices, _to_numpy(torch.cat(parts, 2)), strict=True)
        return np.stack(_order_by_index(results))

    def classify_pooled(self, pooled: np.ndarray) -> np.ndarray:
        members = self.model.get_members()
        states = torch.from_numpy(pooled).to(self.model.device, self.model.dtype)
        parts = states.split([member.fofe.config.hidden_size for member in members], 2)
        with self._enter_inference(allow_bfloat16=False):
            logits = [
                member.head.classify_features(part.flatten(1))
                for member, part in zip(members, parts, strict=True)
            ]
            return _to_numpy(combine_labels(logits, self.config) if logits[1:] else logits[0])

    def score_pairs(
        self, rows: Sequence[Tokens], pairs: Sequence[Sequence[Sequence[int]]]
    ) -> list[np.ndarray]:
        results: list[tuple[int, np.ndarray]] = []
        for indices, output in self._iter_outputs(rows, allow_bfloat16=True, pairs=pairs):
            logits = _to_numpy(output.pair_logits)
            results += [
                (index, logits[row, : len(pairs[index])]) for row, index in enumerate(indices)
            ]
        return _order_by_index(results)

    def parse_sentences(
        self, rows: Sequence[Tokens], words: Sequence[Sequence[Span]]
    ) -> list[ParseResult]:
        results = []
        for indices, output in self._iter_outputs(rows, allow_bfloat16=True, word_spans=words):
            tables = output.heads, output.logits.argmax(2), output.tag_logits.argmax(2)
            for index, *fields in zip(indices, *(table.tolist() for table in tables), strict=True):
                results.append((index, ParseResult(*(ids[: len(words[index])] for ids in fields))))
        return _order_by_index(results)

    def encode_mentions(
        self, rows: Sequence[Tokens], mentions: Sequence[Sequence[Span]]
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        head = self.model.head
        results: list[tuple[int, tuple[np.ndarray, np.ndarray]]] = []
        for indices, inputs in self._iter_batches([row.ids for row in rows], mentions=mentions):
            batch = [rows[index] for index in indices]
            with self._enter_inference(allow_bfloat16=True):
                states, words, embedding = self._encode(self.model, batch, inputs)
                starts, ends = words.to_word_spans(inputs["mentions"])
                contexts = head.ranker.encode_contexts(states, words, starts, ends)
                logits = head.classify_spans(states, words, embedding.lexicon, starts, ends)
            bounds = np.cumsum([len(mentions[index]) for index in indices])[:-1]
            outputs = zip(
                np.split(_to_numpy(contexts), bounds),
                np.split(_to_numpy(logits), bounds),
                strict=True,
            )
            results += zip(indices, outputs, strict=True)
        return _order_by_index(results)

    def get_candidate_finder(self) -> CandidateFinder:
        return self.model.head.get_candidate_finder()

    def rank_candidates(
        self, contexts: np.ndarray, candidate_sets: Sequence[CandidateSet]
    ) -> np.ndarray:
        device = self.model.device
        inputs = build_candidate_inputs(candidate_sets)
        with self._enter_inference(allow_bfloat16=False):
            logits = self.model.head.ranker(
                torch.from_numpy(contexts).to(device),
                self.model.fofe.embedding.vectors,
                **{name: tensor.to(device) for name, tensor in inputs.items()},
            )
        return _to_numpy(logits)

    def score_tokens(self, rows: Sequence[Sequence[int]]) -> list[float]:
        return self.model.score(rows)
