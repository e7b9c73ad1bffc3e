"""Links the mentions of any span model to any knowledge base, with the general linker."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from ...core.decoding import ScoredSpan
from ...core.document import Document, Mention
from ...linking.candidate_set import RankedCandidates
from ...linking.general.discovery import FALLBACK_LABEL, MIN_SPAN_SCORE, NameFinder
from ...linking.general.linker import GeneralLinker
from ...linking.general.retrieval import CandidateRetriever
from ...linking.knowledge_base import KnowledgeBase
from .base import BackendType
from .links import BaseLinkPredictor, KbArgument, load_kb, sort_mention_indices
from .spans import DEFAULT_DECODING, DecodingOptions

# An input mention without a label takes the model's if its span scores at least this.
MIN_LABEL_SCORE = 0.02


class GeneralLinkPredictor(BaseLinkPredictor[BackendType]):
    """Links with no training.

    Args:
        find_listed_names: also report the names of `kb` that the span model misses or truncates.
    """

    def __init__(
        self,
        backend: BackendType,
        kb: KbArgument,
        link_threshold: float | None = None,
        find_listed_names: bool = True,
    ) -> None:
        super().__init__(backend, link_threshold)
        self._kb = load_kb(kb)
        self.find_listed_names = find_listed_names

    @property
    def kb(self) -> KnowledgeBase:
        return self._kb

    def __getstate__(self) -> dict[str, object]:
        cached_names = ("_linker", "_name_finder")
        return {name: value for name, value in vars(self).items() if name not in cached_names}

    @cached_property
    def _linker(self) -> GeneralLinker:
        return GeneralLinker(CandidateRetriever(self.kb))

    @cached_property
    def _name_finder(self) -> NameFinder:
        return NameFinder(self._linker, self.backend.config.id2label.values())

    def _score_mentions(
        self, documents: Sequence[Document], options: DecodingOptions, min_score: float
    ) -> Iterator[tuple[Document, dict[tuple[int, int], Mention]]]:
        """Yield each document with the model's mentions, and its spans that reach `min_score`."""
        config = self.backend.config
        threshold = config.threshold if options.threshold is None else options.threshold
        spans = self.score_spans(self._get_texts(documents), min(threshold, min_score))
        strong_spans = [[span for span in row if span.score >= threshold] for row in spans]

        def create_mention(span: ScoredSpan) -> Mention:
            return Mention(span.start, span.end, config.id2label[span.label], span.score)

        decoded = self.decode_documents(documents, strong_spans, options)
        for document, row in zip(decoded, spans, strict=True):
            yield document, {(span.start, span.end): create_mention(span) for span in row}

    def find_mentions(
        self, documents: Sequence[Document], options: DecodingOptions = DEFAULT_DECODING
    ) -> list[Document]:
        if not self.find_listed_names:
            return super().find_mentions(documents, options)
        nested = self.backend.config.nested if options.nested is None else options.nested
        # Mentions with ignored labels still keep listed names from being found inside them.
        all_labels = replace(options, ignore_labels=())
        results = []
        for document, weak_mentions in self._score_mentions(documents, all_labels, MIN_SPAN_SCORE):
            mentions = self._name_finder.add_mentions(
                document.text, document.mentions, weak_mentions, nested
            )
            document.mentions = [
                mention for mention in mentions if mention.label not in options.ignore_labels
            ]
            results.append(document)
        return results

    def _rank_mentions(
        self, texts: Sequence[str], mentions: list[list[Mention]]
    ) -> Iterator[tuple[Mention, RankedCandidates]]:
        is_incomplete = [
            any(not item.label or item.score is None for item in row) for row in mentions
        ]
        documents = [
            Document("", text) for text, flag in zip(texts, is_incomplete, strict=True) if flag
        ]
        predictions = self._score_mentions(documents, DEFAULT_DECODING, MIN_LABEL_SCORE)
        for text, row, needs_model in zip(texts, mentions, is_incomplete, strict=True):
            if needs_model:
                yield from self._rank_input_mentions(row, *next(predictions))
            else:
                yield from zip(row, self._linker.rank_candidates(text, row), strict=True)

    def _rank_input_mentions(
        self, mentions: list[Mention], prediction: Document, spans: dict[tuple[int, int], Mention]
    ) -> Iterator[tuple[Mention, RankedCandidates]]:
        """Rank the caller's mentions, with the model's labels, and its mentions as context."""
        completed = []
        for mention in mentions:
            predicted = spans.get(mention.span, Mention(*mention.span, label="", score=0.0))
            label = mention.label or predicted.label
            score = predicted.score if label == predicted.label else 0.0
            score = score if mention.score is None else mention.score
            completed.append(Mention(*mention.span, label, score, candidates=mention.candidates))
        input_spans = {mention.span for mention in mentions}
        combined = completed + [
            item for item in prediction.mentions if item.span not in input_spans
        ]
        order = sort_mention_indices(combined)
        ranked = self._linker.rank_candidates(prediction.text, [combined[i] for i in order])
        for index, candidates in zip(order, ranked, strict=True):
            if index < len(completed):
                mention = completed[index]
                yield mention._replace(label=mention.label or FALLBACK_LABEL), candidates
