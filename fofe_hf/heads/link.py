"""The span head with a ranker of each mention's candidate entities and NIL."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..configuration_fofe import FOFEConfig
from ..core.spelling import hash_buckets
from ..layers.dense import Dropout, Linear, Scorer, build_feed_forward
from ..layers.word_embedding import InputEmbedding, PretrainedVectors
from ..linking.candidate_set import COHERENCE_COLUMNS, CONTEXT_COLUMNS, FEATURES
from ..linking.candidates import CandidateFinder
from ..linking.knowledge_base import KnowledgeBase
from ..linking.name_matches import AliasCounts
from ..ops.packing import PackedWords, lengths_to_starts, normalize_loss, scatter_to_padded
from .span import SpanClassifierOutput, SpanHead

CANDIDATE_INPUT_NAMES = (
    "candidates",
    "candidate_features",
    "entity_words",
    "entity_weights",
    "entity_sizes",
)
PADDING_LOGIT = -1e4
RANKER_WIDTH = 64
# The L2 penalty on deviating from the rule score, which thus holds where training has no examples.
DEVIATION_PENALTY = 0.004


@dataclass
class LinkerOutput(SpanClassifierOutput):
    """The span model's output, and the scores of the candidates, if there are any.

    Attributes:
        link_logits: (batch, mentions, 1 + candidates), NIL first.
    """

    link_logits: Tensor | None = None


class Ranker(nn.Module):
    """Adds a learned residual to the rule score, so that it links well after little training."""

    def __init__(self, config: FOFEConfig) -> None:
        super().__init__()
        self.config = config
        width = config.link_size
        context_size = (2 * len(config.link_alphas) + 1) * config.hidden_size
        self.context = build_feed_forward([context_size, 128], config.dropout, Linear(128, width))
        self.words = nn.EmbeddingBag(config.num_entity_buckets, width, mode="sum")
        self.description = Scorer(config.vector_size, [0.0] * width) if config.vector_size else None
        self.candidate = nn.Sequential(Linear(2 * len(FEATURES), RANKER_WIDTH), nn.ReLU())
        self.dropout = Dropout(config.dropout / 2)
        self.score = Scorer(RANKER_WIDTH, [0.0])
        # It does not read the context, so a name that was NIL in training links once it is added.
        self.nil = Scorer(RANKER_WIDTH, [0.0])

    def encode_contexts(
        self, states: Tensor, words: PackedWords, starts: Tensor, ends: Tensor
    ) -> Tensor:
        """Return (mentions, link_size) from each mention's bag of words and its context codes."""
        features = [words.pool_spans(states, starts, ends)]
        for alpha in self.config.link_alphas:
            left, right = words.compute_fixed_codes(states, alpha)
            scale = (1 - alpha) ** 0.5
            features += [left[starts] * scale, right[ends - 1] * scale]
        return self.context(torch.cat(features, 1)).float() * self.config.use_link_context

    def forward(
        self,
        contexts: Tensor,
        vectors: PretrainedVectors | None,
        candidates: Tensor,
        candidate_features: Tensor,
        entity_words: Tensor,
        entity_weights: Tensor,
        entity_sizes: Tensor,
    ) -> Tensor:
        """Return (mentions, 1 + candidates) logits; see `FOFEForEntityLinking`."""
        config = self.config
        dtype = self.words.weight.dtype
        if self.training:  # Otherwise it memorizes the training mentions and ignores the features.
            random_values = torch.rand(len(contexts), 1, device=contexts.device)
            contexts = contexts * (random_values >= config.link_context_dropout)
        rows, columns = (candidates >= 0).nonzero(as_tuple=True)
        features = candidate_features.to(dtype, copy=True)
        features[:, 0] /= 4
        features[:, COHERENCE_COLUMNS] *= config.use_coherence
        features[:, CONTEXT_COLUMNS] *= config.use_link_context

        def pool_by_mention(values: Tensor) -> Tensor:
            zeros = values.new_zeros(len(contexts), values.shape[1])
            return zeros.scatter_reduce(0, rows[:, None].expand_as(values), values, "amax")

        margins = features - pool_by_mention(features)[rows]
        hidden = self.dropout(self.candidate(torch.cat([features, margins], 1)))
        offsets = lengths_to_starts(entity_sizes)
        weights = entity_weights.to(dtype)
        buckets = hash_buckets(entity_words, config.num_entity_buckets)
        entities = self.words(buckets, offsets, weights)
        if self.description is not None and vectors is not None:
            keys, inverse = entity_words.unique(return_inverse=True)
            bags = functional.embedding_bag(
                inverse, vectors(keys), offsets, mode="sum", per_sample_weights=weights
            )
            entities = entities + self.description(functional.normalize(bags))
        context_scores = (contexts[rows] * entities[candidates[rows, columns]]).sum(1)
        scores = candidate_features[:, 0] + self.score(hidden)[:, 0] + context_scores
        nil_scores = self.nil(pool_by_mention(hidden)).float()
        return torch.cat([nil_scores, scatter_to_padded(scores, candidates >= 0, PADDING_LOGIT)], 1)


def _sum_link_losses(
    logits: Tensor, correct_mask: Tensor, candidate_mask: Tensor, rule_scores: Tensor
) -> Tensor:
    """Return the negative log-probability of the correct answers, plus the deviation penalty."""
    losses = logits.logsumexp(1) - logits.masked_fill(~correct_mask, PADDING_LOGIT).logsumexp(1)
    weights = (1 / candidate_mask.sum(1, keepdim=True)).expand_as(candidate_mask)[candidate_mask]
    deviations = (logits[:, 1:][candidate_mask] - rule_scores) ** 2 * weights
    penalty = DEVIATION_PENALTY * (deviations.sum() + logits[:, 0].square().sum())
    return losses[correct_mask.any(1)].sum() + penalty


class LinkHead(SpanHead):
    """The span head with a ranker, the alias counts of the training text, and a knowledge base."""

    output_class = LinkerOutput
    usage: Tensor

    def __init__(self, config: FOFEConfig) -> None:
        super().__init__(config)
        self.ranker = Ranker(config)
        self.register_buffer("usage", torch.zeros(config.usage_size, dtype=torch.uint8))
        self.kb: KnowledgeBase | None = None
        self._finder: CandidateFinder | None = None

    def read_alias_counts(self) -> AliasCounts:
        """Return the alias counts that the buffer `usage` stores."""
        return AliasCounts.from_bytes(self.usage.cpu().numpy().tobytes())

    def get_candidate_finder(self) -> CandidateFinder:
        """Return the candidate finder for `kb`."""
        if self.kb is None:
            raise ValueError("this linker was saved without its knowledge base; pass one with --kb")
        if self._finder is None or self._finder.kb is not self.kb:
            self._finder = CandidateFinder(self.kb, self.read_alias_counts())
        return self._finder

    def forward(
        self,
        states: Tensor,
        words: PackedWords,
        embedding: InputEmbedding,
        labels: Tensor | None = None,
        span_labels: Tensor | None = None,
        negative_seeds: Tensor | None = None,
        num_items_in_batch: Tensor | int | None = None,
        mentions: Tensor | None = None,
        link_labels: Tensor | None = None,
        **candidate_inputs: Tensor,
    ) -> SpanClassifierOutput:
        """Score spans, and the candidates of `mentions`; see `FOFEForEntityLinking`."""
        output = super().forward(
            states,
            words,
            embedding,
            labels=labels,
            span_labels=span_labels,
            negative_seeds=negative_seeds,
            num_items_in_batch=num_items_in_batch,
        )
        if mentions is None:
            return output
        starts, ends = words.to_word_spans(mentions)
        contexts = self.ranker.encode_contexts(self.dropout(states), words, starts, ends)
        logits = self.ranker(contexts, embedding.vectors, **candidate_inputs)
        valid_mask = mentions[..., 0] >= 0
        loss = output.loss
        if link_labels is not None:
            total = _sum_link_losses(
                logits,
                correct_mask=link_labels[valid_mask] == 1,
                candidate_mask=candidate_inputs["candidates"] >= 0,
                rule_scores=candidate_inputs["candidate_features"][:, 0],
            )
            link_loss = normalize_loss(
                total, words.ids if labels is None else labels, num_items_in_batch
            )
            loss = link_loss if loss is None else loss + link_loss
        return LinkerOutput(
            loss=loss,
            logits=output.logits,
            spans=output.spans,
            link_logits=scatter_to_padded(logits, valid_mask, PADDING_LOGIT),
        )
