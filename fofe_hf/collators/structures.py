"""Converts documents to batches for the relation, pronoun and parsing models."""

from collections.abc import Sequence

from torch import Tensor

from ..configuration_fofe import FOFEConfig
from ..core.constants import IGNORE_INDEX
from ..core.document import Document
from ..core.relations import iter_nearby_pairs, to_token_pairs
from ..core.tokenization import Aligner, FastTokenizer, Tokens
from ..core.trees import Tree, get_sentence_text, to_token_spans
from ..data.files import ReadOptions
from ..ops.batching import build_token_inputs, pad_rows
from .spans import Row, SpanCollator, iter_documents


class RelationCollator(SpanCollator):
    """Batches as `SpanCollator` does, with each pair of mentions within `config.pair_reach`."""

    annotation = "relations"

    def _build_head_inputs(
        self, documents: list[Document], tokenized: list[Tokens]
    ) -> dict[str, Tensor]:
        columns = {name: 1 + 2 * index for index, name in enumerate(self.config.relation_labels)}
        token_pairs = []
        labels = []
        for document, tokens in zip(documents, tokenized, strict=True):
            gold_columns = {}
            for relation in document.relations or ():
                is_reversed = relation.head > relation.tail
                pair = min(relation.head, relation.tail), max(relation.head, relation.tail)
                column = columns.get(relation.label)
                gold_columns[pair] = IGNORE_INDEX if column is None else column + is_reversed
            spans = [mention.span for mention in document.mentions]
            pairs = list(iter_nearby_pairs(spans, self.config.pair_reach))
            token_pairs.append(to_token_pairs(tokens, pairs))
            labels.append([gold_columns.get(pair, 0) for pair in pairs])
        return {
            "pairs": pad_rows(token_pairs, IGNORE_INDEX, 4),
            "pair_labels": pad_rows(labels, IGNORE_INDEX),
        }


class PronounCollator:
    """Batches `Document`s, or rows with a `text`, a `pronoun`, `candidates` and an `answer`."""

    def __init__(self, tokenizer: FastTokenizer) -> None:
        self.tokenizer = tokenizer  # Trainer saves the tokenizer of its collator.
        self.aligner = Aligner(tokenizer)

    def __call__(self, rows: Sequence[Row]) -> dict[str, Tensor]:
        tokenized = []
        token_pairs = []
        labels = []
        for document in iter_documents(rows, ReadOptions(annotation="question")):
            if question := document.question:
                text, pairs = question.append_missing_candidates(document.text)
                tokenized.append(self.aligner(text))
                token_pairs.append(to_token_pairs(tokenized[-1], pairs))
                correct_indices = question.correct_indices or ()
                labels.append(
                    [1 if index in correct_indices else IGNORE_INDEX for index in range(len(pairs))]
                )
        return build_token_inputs(tokenized) | {
            "pairs": pad_rows(token_pairs, IGNORE_INDEX, 4),
            "labels": pad_rows(labels, IGNORE_INDEX),
        }


class TreeCollator:
    """Batches `Document`s, or rows with `tokens`, `head`, `deprel` and optionally `upos`."""

    def __init__(self, tokenizer: FastTokenizer, config: FOFEConfig) -> None:
        self.tokenizer = tokenizer  # Trainer saves the tokenizer of its collator.
        self.aligner = Aligner(tokenizer)
        self.label_ids = {label: index for index, label in config.id2label.items() if index}
        self.tag_ids = {tag: index for index, tag in enumerate(config.tag_labels)}

    def __call__(self, rows: Sequence[Row]) -> dict[str, Tensor]:
        documents = iter_documents(rows, ReadOptions(annotation="trees"))
        sentences = [
            (document.text, tree) for document in documents for tree in document.trees or ()
        ]
        texts = [get_sentence_text(text, tree) for text, tree in sentences]
        tokenized = self.aligner.tokenize_batch(texts)
        trees = [tree for _, tree in sentences]
        tags = [[self.tag_ids.get(tag or "", IGNORE_INDEX) for tag in tree.tags] for tree in trees]
        return build_token_inputs(tokenized) | {
            "word_spans": pad_rows(list(map(to_token_spans, tokenized, trees)), IGNORE_INDEX, 2),
            "labels": pad_rows(list(map(self._get_arc_label_ids, trees)), IGNORE_INDEX),
            "head_labels": pad_rows([tree.heads for tree in trees], IGNORE_INDEX),
            "tag_labels": pad_rows(tags, IGNORE_INDEX),
        }

    def _get_arc_label_ids(self, tree: Tree) -> list[int]:
        arcs = zip(tree.heads, tree.labels, strict=True)
        return [self.label_ids.get(label, IGNORE_INDEX) if head else 0 for head, label in arcs]
