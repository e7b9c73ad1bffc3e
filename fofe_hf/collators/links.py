"""Converts documents to batches for the linking model."""

from collections.abc import Sequence
from dataclasses import replace
from random import Random

import torch
from torch import Tensor

from ..core.constants import IGNORE_INDEX
from ..core.document import Document
from ..core.errors import InputError
from ..core.tokenization import FastTokenizer, Tokens
from ..heads.link_inputs import build_candidate_inputs
from ..linking.candidate_set import CandidateSet
from ..linking.candidates import MAX_CANDIDATES, CandidateFinder
from ..models.linking import FOFEForEntityLinking
from ..ops.batching import pad_rows
from .spans import Row, SpanCollator

# The probability that a mention whose entity is not among its candidates is trained as NIL rather
# than skipped. At 1, NIL would outscore good candidates; at 0, any name would be linked.
MISSED_ENTITY_NIL_RATE = 0.4


def attach_candidate_sets(document: Document, finder: CandidateFinder) -> Document:
    """Return the document with each mention's candidates, and the correct answers marked."""
    mentions = sorted(document.mentions, key=lambda mention: (mention.start, -mention.end))
    try:
        candidate_sets = list(finder(document.text, mentions, gold=True))
    except ValueError as error:
        raise InputError(f"{document.location}: {error}") from None
    mentions = [
        mention._replace(candidate_set=candidate_set)
        for mention, candidate_set in zip(mentions, candidate_sets, strict=True)
    ]
    return replace(document, mentions=mentions)


class PreparedLinkCollator(SpanCollator):
    """Batches documents from `attach_candidate_sets`; other mentions train discovery only.

    Attributes:
        entity_removal_rate: the probability of removing the correct entity, leaving NIL correct.
        new_entity_rate: the probability of presenting the candidates as newly added entities, which
            have no alias counts or links.
    """

    entity_removal_rate = 0.0
    new_entity_rate = 0.0

    def _augment_candidates(self, candidate_set: CandidateSet, random: Random) -> CandidateSet:
        correct_mask = candidate_set.correct_mask or []
        if random.random() < (
            self.entity_removal_rate if any(correct_mask) else MISSED_ENTITY_NIL_RATE
        ):
            indices = [index for index, is_correct in enumerate(correct_mask[1:]) if not is_correct]
            candidate_set = candidate_set.select_candidates(indices, nil=True)
        return (
            candidate_set.simulate_new_entities()
            if random.random() < self.new_entity_rate
            else candidate_set
        )

    def _build_head_inputs(
        self, documents: list[Document], tokenized: list[Tokens]
    ) -> dict[str, Tensor]:
        spans_by_row: list[list[tuple[int, int]]] = []
        candidate_sets = []
        for document, tokens in zip(documents, tokenized, strict=True):
            random = Random(self._format_seed(tokens))
            spans_by_row.append([])
            for mention in document.mentions:
                indices = tokens.find_overlapping(mention.start, mention.end)
                if (candidate_set := mention.candidate_set) and indices:
                    if mention.candidates is None:
                        candidate_set = self._augment_candidates(candidate_set, random)
                    candidate_sets.append(candidate_set)
                    spans_by_row[-1].append((indices.start, indices.stop))
        mentions = pad_rows(spans_by_row, IGNORE_INDEX, 2)
        inputs = build_candidate_inputs(candidate_sets, MAX_CANDIDATES)
        width = 1 + inputs["candidates"].shape[1]
        masks = [
            [*(entry.correct_mask or ()), *[False] * width][:width] for entry in candidate_sets
        ]
        labels = torch.full((*mentions.shape[:2], width), IGNORE_INDEX)
        labels[mentions[..., 0] >= 0] = torch.tensor(masks, dtype=torch.long).view(-1, width)
        return inputs | {"mentions": mentions, "link_labels": labels}


class LinkCollator(PreparedLinkCollator):
    """Batches the rows of `SpanCollator`, with a `kb_id` on each mention that has a link.

    Args:
        model: the linker whose knowledge base supplies the candidates.
    """

    def __init__(
        self,
        tokenizer: FastTokenizer,
        model: FOFEForEntityLinking,
        tag_names: Sequence[str] | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__(tokenizer, model.config, tag_names, seed)
        self.finder = model.head.get_candidate_finder()

    def read_documents(self, rows: Sequence[Row]) -> list[Document]:
        documents = super().read_documents(rows)
        return [attach_candidate_sets(document, self.finder) for document in documents]
