"""Finds mentions and links them to a knowledge base."""

import os
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib import import_module
from itertools import accumulate, chain, islice
from numbers import Real
from typing import TypeAlias, TypeVar

import numpy as np

from ...core.constants import JsonObject
from ...core.decoding import compute_softmax
from ...core.document import Document, Link, Mention
from ...core.errors import InputError
from ...core.name_keys import make_nil_cluster
from ...core.serialization import mentions_to_dicts
from ...linking.candidate_set import RankedCandidates
from ...linking.knowledge_base import KnowledgeBase, get_kb_path, is_knowledge_base
from ..backend import LinkBackend
from .base import BackendType
from .spans import DEFAULT_DECODING, DecodingOptions, SpanPredictor

RANKING_BATCH_SIZE = 2048
LinkBackendType = TypeVar("LinkBackendType", bound=LinkBackend)
# A built knowledge base, the path of one, or a source: files or records.
KbArgument: TypeAlias = KnowledgeBase | str | os.PathLike[str] | Iterable[Mapping[str, object]]


def load_kb(kb: KbArgument) -> KnowledgeBase:
    """Open a built knowledge base, or build a source in a temporary directory."""
    if isinstance(kb, KnowledgeBase):
        return kb
    if isinstance(kb, str | os.PathLike) and is_knowledge_base(get_kb_path(kb)):
        return KnowledgeBase(kb)
    try:
        # Checkpoints do not carry the readers, so transformers must not see this import.
        building = import_module("fofe_hf.kb")
    except ModuleNotFoundError:
        raise InputError(
            f"kb={kb!r:.80} is not a built knowledge base; install fofe-hf to read a source"
        ) from None
    # Remote code has its own copy of the class, for which the installed one stands in.
    return building.open_kb(kb)


def validate_link_threshold(link_threshold: object) -> None:
    """Raise `ValueError` unless `link_threshold` is None or a probability."""
    if link_threshold is not None and not (
        isinstance(link_threshold, Real) and 0 <= float(link_threshold) <= 1
    ):
        raise ValueError(
            f"link_threshold is {link_threshold!r}; expected a probability from 0 to 1"
        )


class BaseLinkPredictor(SpanPredictor[BackendType]):
    """Sets each document's `mentions`, with their `kb_id` or `nil_cluster` and `ranked_links`.

    Args:
        link_threshold: link to the best entity if its probability is at least this, and else to
            NIL. By default the most probable answer wins.
    """

    def __init__(self, backend: BackendType, link_threshold: float | None = None) -> None:
        super().__init__(backend)
        validate_link_threshold(link_threshold)
        self.link_threshold = link_threshold

    @property
    @abstractmethod
    def kb(self) -> KnowledgeBase:
        """The knowledge base that mentions are linked to."""

    @abstractmethod
    def _rank_mentions(
        self, texts: Sequence[str], mentions: list[list[Mention]]
    ) -> Iterator[tuple[Mention, RankedCandidates]]:
        """Yield each text's sorted mentions in turn, with a label, a score and candidates."""

    def predict(
        self, documents: Sequence[Document], options: DecodingOptions = DEFAULT_DECODING
    ) -> list[Document]:
        return self.predict_from_mentions(self.find_mentions(documents, options))

    def find_entities(
        self, texts: Sequence[str], options: DecodingOptions = DEFAULT_DECODING
    ) -> list[list[JsonObject]]:
        documents = self.predict([Document("", text) for text in texts], options)
        return list(map(mentions_to_dicts, documents))

    def predict_from_mentions(
        self,
        documents: Sequence[Document],
        top_k: int | None = 1,
        link_threshold: float | None = None,
    ) -> list[Document]:
        """Link the documents' mentions, which may overlap, and keep their order.

        Only a mention's offsets, `label`, `score` and `candidates` are read. An empty label and a
        missing score are replaced by the model's.

        Args:
            top_k: the number of `ranked_links` of each mention; None for all.
            link_threshold: overrides the predictor's.
        """
        threshold = self.link_threshold if link_threshold is None else link_threshold
        orders = [sort_mention_indices(document.mentions) for document in documents]
        mentions = [
            [document.mentions[index] for index in order]
            for document, order in zip(documents, orders, strict=True)
        ]
        linked = (
            _link_mention(mention, candidates, top_k, threshold)
            for mention, candidates in self._rank_mentions(self._get_texts(documents), mentions)
        )
        return [
            Document(
                document.id,
                document.text,
                [mention for _, mention in sorted(zip(order, linked, strict=False))],
                words=document.words,
            )
            for document, order in zip(documents, orders, strict=True)
        ]


class LinkPredictor(BaseLinkPredictor[LinkBackendType]):
    """Links with a trained linker's ranker and knowledge base."""

    def __init__(self, backend: LinkBackendType, link_threshold: float | None = None) -> None:
        super().__init__(backend, link_threshold)
        backend.get_candidate_finder()  # Fails early if the model has no knowledge base.

    @property
    def kb(self) -> KnowledgeBase:
        return self.backend.get_candidate_finder().kb

    def predict(
        self, documents: Sequence[Document], options: DecodingOptions = DEFAULT_DECODING
    ) -> list[Document]:
        with self.backend.reuse_states():
            return super().predict(documents, options)

    def _rank_mentions(
        self, texts: Sequence[str], mentions: list[list[Mention]]
    ) -> Iterator[tuple[Mention, RankedCandidates]]:
        contexts, mentions = self._encode_mentions(texts, mentions)
        finder = self.backend.get_candidate_finder()
        candidate_sets = chain.from_iterable(map(finder, texts, mentions))
        remaining = chain.from_iterable(mentions)
        for start in range(0, len(contexts), RANKING_BATCH_SIZE):
            batch = list(islice(candidate_sets, RANKING_BATCH_SIZE))
            logits = self.backend.rank_candidates(contexts[start : start + len(batch)], batch)
            for item, row in zip(batch, compute_softmax(logits).tolist(), strict=True):
                probabilities = row[: 1 + len(item.entities)]
                yield next(remaining), RankedCandidates(item.forms, item.entities, probabilities)

    def _encode_mentions(
        self, texts: Sequence[str], mentions: list[list[Mention]]
    ) -> tuple[np.ndarray, list[list[Mention]]]:
        """Return (mentions, link_size) contexts, and the mentions with labels and scores."""
        config = self.backend.config
        offsets = [0, *accumulate(map(len, mentions))]
        contexts = np.zeros((offsets[-1], config.link_size), np.float32)
        logits = np.zeros((offsets[-1], config.num_labels), np.float32)
        spans = [[mention.span for mention in text_mentions] for text_mentions in mentions]
        for group in self._tokenize_blocks(texts, self._iter_blocks(texts), spans):
            token_spans = []
            for block, tokens, indices in group:
                block_spans = (spans[block.text_index][index] for index in indices)
                token_spans.append(
                    [
                        tokens.find_covering(start - block.start, end - block.start)
                        for start, end in block_spans
                    ]
                )
            outputs = self.backend.encode_mentions([item.tokens for item in group], token_spans)
            for item, output in zip(group, outputs, strict=True):
                rows = np.add(item.span_indices, offsets[item.block.text_index])
                contexts[rows], logits[rows] = output
        probabilities = iter(compute_softmax(logits).tolist())

        def complete_mention(mention: Mention, scores: list[float]) -> Mention:
            best_id = max(range(1, len(scores)), key=scores.__getitem__)
            label = mention.label or config.id2label[best_id]
            score = scores[config.label2id.get(label, best_id)]
            score = score if mention.score is None else mention.score
            return Mention(mention.start, mention.end, label, score, candidates=mention.candidates)

        return contexts, [
            list(map(complete_mention, text_mentions, probabilities)) for text_mentions in mentions
        ]


def sort_mention_indices(mentions: Sequence[Mention]) -> list[int]:
    """Return the indices of the mentions ordered by start, outer mentions first."""
    keys = [(mention.start, -mention.end) for mention in mentions]
    return sorted(range(len(keys)), key=keys.__getitem__)


def _link_mention(
    mention: Mention, candidates: RankedCandidates, top_k: int | None, threshold: float | None
) -> Mention:
    """Return the mention with its links: the selected answer, and then the most probable others."""
    nil_score, *scores = candidates.probabilities
    nil_link = Link(None, None, nil_score)
    entity_links = [
        Link(entity.id, entity.name, score)
        for entity, score in zip(candidates.entities, scores, strict=True)
    ]
    links = sorted([nil_link, *entity_links], key=lambda link: -link.link_score)
    if threshold is not None and entity_links:
        best_link = max(entity_links, key=lambda link: link.link_score)
        answer = best_link if best_link.link_score >= threshold else nil_link
        links.sort(key=lambda link: link is not answer)
    kb_id = links[0].kb_id
    cluster = make_nil_cluster(candidates.forms.full_name) if kb_id is None else None
    return mention._replace(
        kb_id=kb_id, nil_cluster=cluster, candidates=None, ranked_links=tuple(links[:top_k])
    )
