"""The predictors that score pairs of spans: relations between mentions, and pronouns."""

from collections.abc import Sequence

import numpy as np

from ...core.chunking import BLOCK_MARGIN, MAX_BLOCK_SIZE, iter_blocks
from ...core.decoding import compute_softmax
from ...core.document import Document
from ...core.errors import InputError
from ...core.questions import SOLVERS, Question
from ...core.relations import Pair, Relation, get_extent, iter_nearby_pairs, to_token_pairs
from ..backend import Backend
from .base import Predictor
from .spans import DEFAULT_DECODING, DecodingOptions, SpanPredictor

# Of a longer gap between two spans, only the two ends are read, so that memory stays bounded.
MAX_GAP = MAX_BLOCK_SIZE


def _shorten_gap(text: str, pair: Pair) -> tuple[str, Pair]:
    """Return the text around a distant pair without the middle of its gap, and the new offsets."""
    first, second = sorted(pair)
    start = max(first[0] - BLOCK_MARGIN, 0)
    head = text[start : first[1] + MAX_GAP // 2]
    tail_start = second[0] - MAX_GAP // 2
    shift = len(head) + 1 - tail_start
    moved = {
        first: (first[0] - start, first[1] - start),
        second: (second[0] + shift, second[1] + shift),
    }
    return f"{head} {text[tail_start : second[1] + BLOCK_MARGIN]}", (moved[pair[0]], moved[pair[1]])


class PairPredictor(Predictor[Backend]):
    """Scores each pair of spans in the block in which it starts."""

    def _score_pairs(
        self, texts: Sequence[str], pairs: Sequence[Sequence[Pair]]
    ) -> list[np.ndarray]:
        """Return each text's (pairs, outputs) logits."""
        # Each distant pair moves to a shortened text of its own.
        inputs = list(texts)
        input_pairs: list[list[Pair]] = [[] for _ in texts]
        locations: list[list[tuple[int, int]]] = [[] for _ in texts]
        for text_index, text_pairs in enumerate(pairs):
            for pair in text_pairs:
                input_index = text_index
                if max(pair)[0] - min(pair)[1] > MAX_GAP:
                    input_index = len(inputs)
                    text, pair = _shorten_gap(texts[text_index], pair)
                    inputs.append(text)
                    input_pairs.append([])
                locations[text_index].append((input_index, len(input_pairs[input_index])))
                input_pairs[input_index].append(pair)
        extents = [list(map(get_extent, text_pairs)) for text_pairs in input_pairs]
        logits: dict[tuple[int, int], np.ndarray] = {}
        for group in self._tokenize_blocks(inputs, iter_blocks(inputs), extents):
            token_pairs = [
                to_token_pairs(
                    tokens, [input_pairs[block.text_index][index] for index in indices], block.start
                )
                for block, tokens, indices in group
            ]
            outputs = self.backend.score_pairs([item.tokens for item in group], token_pairs)
            for (block, _, indices), output in zip(group, outputs, strict=True):
                keys = ((block.text_index, index) for index in indices)
                logits.update(zip(keys, output, strict=True))
        # A pair in a text without tokens has no logits, and counts as no evidence.
        config = self.backend.config
        zeros = np.zeros(1 + 2 * len(config.relation_labels) if config.relation_labels else 2)
        return [
            np.array([logits.get(key, zeros) for key in keys]).reshape(len(keys), len(zeros))
            for keys in locations
        ]


class RelationPredictor(SpanPredictor[Backend], PairPredictor):
    """Sets each document's `mentions` and `relations`."""

    def predict(
        self, documents: Sequence[Document], options: DecodingOptions = DEFAULT_DECODING
    ) -> list[Document]:
        with self.backend.reuse_states():
            return self.predict_from_mentions(self.find_mentions(documents, options))

    def predict_from_mentions(self, documents: Sequence[Document]) -> list[Document]:
        """Return the documents with the relations between the mentions that they have."""
        config = self.backend.config
        spans = ([mention.span for mention in document.mentions] for document in documents)
        pairs = [list(iter_nearby_pairs(text_spans, config.pair_reach)) for text_spans in spans]
        all_logits = self._score_pairs(self._get_texts(documents), pairs)
        results = []
        for document, text_pairs, logits in zip(documents, pairs, all_logits, strict=True):
            columns = logits.argmax(1)
            scores = compute_softmax(logits).max(1)
            relations = []
            for index in np.flatnonzero(columns).tolist():
                label_id, is_reversed = divmod(int(columns[index]) - 1, 2)
                head, tail = text_pairs[index][::-1] if is_reversed else text_pairs[index]
                label = config.relation_labels[label_id]
                relations.append(Relation(head, tail, label, float(scores[index])))
            results.append(
                Document(document.id, document.text, document.mentions, relations=relations)
            )
        return results


def require_question(document: Document) -> Question:
    """Return the document's question, or raise `InputError` if it has none."""
    if document.question is None:
        raise InputError(f"{document.location}: found no pronoun with candidates here")
    return document.question


class PronounPredictor(PairPredictor):
    """Sets the `scores` of each document's `question`, and removes its `correct_indices`."""

    def predict(self, documents: Sequence[Document]) -> list[Document]:
        questions = list(map(require_question, documents))
        inputs = list(
            map(Question.append_missing_candidates, questions, self._get_texts(documents))
        )
        all_logits = self._score_pairs([text for text, _ in inputs], [pairs for _, pairs in inputs])
        # From the logits of the network and of the similarity to those of `SOLVERS`.
        weights = np.array([[1, 1, 0], [self.backend.config.similarity_weight, 0, 1]])
        results = []
        for document, question, logits in zip(documents, questions, all_logits, strict=True):
            probabilities = compute_softmax(logits @ weights, axis=0).T.tolist()
            scores = dict(zip(SOLVERS, probabilities, strict=True))
            answered = question._replace(correct_indices=None, scores=scores)
            results.append(Document(document.id, document.text, question=answered))
        return results
