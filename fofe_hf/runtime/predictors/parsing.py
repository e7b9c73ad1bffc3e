"""Parses the sentences of documents into dependency trees."""

from collections.abc import Sequence

from ...core.batching import GROUP_SIZE, TEXT_OVERHEAD, group_by_size
from ...core.document import Document
from ...core.trees import Tree, get_sentence_text, split_sentences, to_token_spans
from ..backend import Backend
from .base import Predictor


class ParsePredictor(Predictor[Backend]):
    """Sets each document's `trees`, for its own sentences or words if it has them."""

    def predict(self, documents: Sequence[Document]) -> list[Document]:
        config = self.backend.config
        label_names = config.id2label
        tag_names: Sequence[str | None] = config.tag_labels or [None]
        trees: list[list[Tree]] = [[] for _ in documents]
        sentences = (
            (index, tree, get_sentence_text(documents[index].text, tree))
            for index, document_trees in enumerate(self._split_sentences(documents))
            for tree in document_trees
        )
        for group in group_by_size(
            sentences, lambda item: len(item[2]) + TEXT_OVERHEAD, GROUP_SIZE
        ):
            indices, unparsed, texts = zip(*group, strict=True)
            rows = self.backend.tokenize_texts(texts)
            results = self.backend.parse_sentences(rows, list(map(to_token_spans, rows, unparsed)))
            for index, tree, result in zip(indices, unparsed, results, strict=True):
                labels = [label_names[label_id] for label_id in result.labels]
                tags = [tag_names[tag_id] for tag_id in result.tags]
                trees[index].append(Tree(tree.words, result.heads, labels, tags, tree.lines))
        return [
            Document(document.id, document.text, trees=document_trees)
            for document, document_trees in zip(documents, trees, strict=True)
        ]

    def _split_sentences(self, documents: Sequence[Document]) -> list[list[Tree]]:
        raw_texts = [
            text if document.trees is None and document.words is None else ""
            for document, text in zip(documents, self._get_texts(documents), strict=True)
        ]
        return [
            list(split_sentences(document.text, document.words or words, not document.words))
            if document.trees is None
            else document.trees
            for document, words in zip(documents, self._find_word_spans(raw_texts), strict=True)
        ]
