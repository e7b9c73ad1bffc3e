"""The head that scores the candidate antecedents of a pronoun."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers.utils import ModelOutput

from ..configuration_fofe import FOFEConfig
from ..core.constants import IGNORE_INDEX
from ..layers.lexicon import convert_case, hash_spellings
from ..layers.word_embedding import InputEmbedding, WordEmbedding
from ..ops.packing import PackedWords, normalize_loss, scatter_to_padded
from .pair_scorer import PairScorer, to_word_pairs

SIMILARITY_ALPHA = 0.7


@dataclass
class PronounOutput(ModelOutput):
    """The candidates' scores, -100 at padding.

    Attributes:
        logits: (batch, candidates) the combined score of the two solvers.
        pair_logits: (batch, candidates, 2) the scores of the trained network and of the untrained
            similarity.
    """

    loss: Tensor | None = None
    logits: Tensor | None = None
    pair_logits: Tensor | None = None
    hidden_states: tuple[Tensor, ...] | None = None


def compute_similarities(words: PackedWords, embedding: InputEmbedding, pairs: Tensor) -> Tensor:
    """Return the cosine of each pair's context codes over the pretrained vectors (USSM)."""
    if not (isinstance(embedding, WordEmbedding) and embedding.config.vector_size):
        return torch.zeros(len(pairs), device=pairs.device)
    spellings = embedding.lexicon.spell_words(words)
    lower = embedding.vectors(hash_spellings(convert_case(spellings, "lower")))
    cased = embedding.vectors(hash_spellings(spellings))
    vectors = functional.normalize(torch.where(lower.any(1, keepdim=True), lower, cased).float())
    left, right = (
        vectors + SIMILARITY_ALPHA * codes
        for codes in words.compute_fixed_codes(vectors, SIMILARITY_ALPHA)
    )
    candidate_codes, pronoun_codes = (
        torch.cat([left[ends - 1], right[starts]], 1) for starts, ends in pairs.T.split(2)
    )
    return functional.cosine_similarity(candidate_codes, pronoun_codes)


class PronounHead(nn.Module):
    """The pair scorer (NKAM), plus `config.similarity_weight` times the similarity."""

    def __init__(self, config: FOFEConfig) -> None:
        super().__init__()
        self.config = config
        self.pairs = PairScorer(config, [0.0])

    def forward(
        self,
        states: Tensor,
        words: PackedWords,
        embedding: InputEmbedding,
        pairs: Tensor,
        labels: Tensor | None = None,
        num_items_in_batch: Tensor | int | None = None,
    ) -> PronounOutput:
        """Score candidates; see `FOFEForPronounResolution`."""
        word_pairs = to_word_pairs(words, pairs)
        valid_mask = pairs[..., 0] >= 0
        scores = self.pairs(states, words, word_pairs)[:, 0]
        loss = None
        if labels is not None:
            logits = scatter_to_padded(scores, valid_mask)
            correct_mask = labels != IGNORE_INDEX
            correct_logits = logits.masked_fill(~correct_mask, IGNORE_INDEX)
            losses = logits.logsumexp(1) - correct_logits.logsumexp(1)
            loss = normalize_loss(losses[correct_mask.any(1)].sum(), labels, num_items_in_batch)
        similarities = compute_similarities(words, embedding, word_pairs)
        combined_scores = scores + self.config.similarity_weight * similarities
        return PronounOutput(
            loss=loss,
            logits=scatter_to_padded(combined_scores, valid_mask),
            pair_logits=scatter_to_padded(torch.stack([scores, similarities], 1), valid_mask),
        )
