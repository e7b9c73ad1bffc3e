"""Predicts the next token from the codes of the history, without materializing every logit."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint
from transformers.modeling_outputs import CausalLMOutput

from ..configuration_fofe import FOFEConfig
from ..core.constants import IGNORE_INDEX
from ..layers.dense import Dropout, Linear, Scorer, build_feed_forward, compute_linear
from ..layers.mixing import ForgettingFactors
from ..layers.word_embedding import InputEmbedding
from ..ops.causal import CausalWords
from ..ops.packing import normalize_loss

# The number of logits that the exact softmax holds in memory.
MAX_LOGITS = 1 << 22
# Tokens are sampled by their prior probability to this power, which favours rare tokens.
SAMPLING_POWER = 0.75


class HistoryCodes(ForgettingFactors):
    """The last `order` codes of the states, for each forgetting factor."""

    def __init__(self, config: FOFEConfig) -> None:
        super().__init__(config.history_alphas, config.learn_alphas, is_causal=True)
        self.order = config.order

    def forward(self, states: Tensor, words: CausalWords) -> Tensor:
        """Return (words, order * factors * width) from (words, width)."""
        alpha = self.alpha
        values = states[:, None].expand(-1, len(alpha), -1)
        previous_codes = words.compute_left_codes(values, alpha)
        codes = [values + alpha[:, None].to(values.dtype) * previous_codes, previous_codes]
        while len(codes) < self.order:  # At alpha 0, the left code is a delay by one token.
            codes.append(words.compute_left_codes(codes[-1], torch.zeros_like(alpha)))
        return torch.cat(codes[: self.order], 1).flatten(1)


class NextTokenHead(nn.Module):
    """ReLU layers over the history, then a softmax, which is sampled in training if it is large."""

    def __init__(self, config: FOFEConfig) -> None:
        super().__init__()
        self.config = config
        self.codes = HistoryCodes(config) if config.history_alphas else None
        input_size = config.hidden_size * max(config.order * len(config.history_alphas), 1)
        sizes = [input_size, *config.head_hidden_sizes]
        query_size = config.hidden_size if config.tie_word_embeddings else sizes[-1]
        projection = Linear(sizes[-1], query_size) if config.tie_word_embeddings else nn.Identity()
        self.dropout = Dropout(config.dropout)
        self.network = build_feed_forward(sizes, config.dropout, projection)
        # Token ids are roughly in order of frequency.
        zipf_prior = [-math.log(rank + 100) for rank in range(config.vocab_size)]
        self.output = Scorer(query_size, zipf_prior)

    def compute_queries(self, states: Tensor, words: CausalWords) -> Tensor:
        """Return the (words, width) inputs of the output layer."""
        states = self.dropout(states)
        return self.network(states if self.codes is None else self.codes(states, words))

    def forward(
        self,
        states: Tensor,
        words: CausalWords,
        embedding: InputEmbedding,
        labels: Tensor | None = None,
        num_items_in_batch: Tensor | int | None = None,
        logits_to_keep: int = 0,
    ) -> CausalLMOutput:
        """Score the possible next tokens; see `FOFEForCausalLM`."""
        queries = self.compute_queries(states, words)
        loss = None
        if labels is not None:
            # Each token predicts the label of the next one; a row's last token predicts nothing.
            targets = labels[words.valid_mask].roll(-1)
            targets = targets.masked_fill(words.remaining == 0, IGNORE_INDEX)
            indices = (targets != IGNORE_INDEX).nonzero().squeeze(1)
            total = self.compute_losses(queries.index_select(0, indices), targets[indices]).sum()
            loss = normalize_loss(total, targets, num_items_in_batch)
            if self.training:
                return CausalLMOutput(loss=loss)
        padded = queries[:, None] if words.is_single_step else words.to_tokens(queries)
        padded = padded[:, -logits_to_keep:]
        logits = compute_linear(padded.flatten(0, 1), self.output.weight, self.output.bias)
        return CausalLMOutput(loss=loss, logits=logits.unflatten(0, padded.shape[:2]).float())

    def compute_losses(self, queries: Tensor, targets: Tensor) -> Tensor:
        """Return each target's negative log-probability, which is exact outside training."""
        vocab_size = len(self.output.bias)
        if self.training and 0 < self.config.softmax_samples < vocab_size:
            return self._estimate_losses(queries, targets)
        batch_size = max(MAX_LOGITS // vocab_size, 128)
        batches = zip(queries.split(batch_size), targets.split(batch_size), strict=True)
        if len(targets) <= batch_size or not torch.is_grad_enabled():
            return torch.cat([self._compute_exact_losses(*batch) for batch in batches])
        # The backward pass recomputes each batch's logits.
        return torch.cat(
            [
                checkpoint(self._compute_exact_losses, *batch, use_reentrant=False)
                for batch in batches
            ]
        )

    def _compute_exact_losses(self, queries: Tensor, targets: Tensor) -> Tensor:
        logits = compute_linear(queries, self.output.weight, self.output.bias).float()
        return functional.cross_entropy(logits, targets, reduction="none")

    def _estimate_losses(self, queries: Tensor, targets: Tensor) -> Tensor:
        """Estimate each softmax denominator, without bias, from one priority sample of tokens."""
        sample_count = self.config.softmax_samples
        with torch.no_grad():
            priors = SAMPLING_POWER * self.output.bias.float()
            noise = (1 - torch.rand_like(priors)).log()
            priorities, samples = (priors - noise).topk(sample_count + 1)
            samples = samples[:sample_count]
            log_inclusion = (priors[samples] - priorities[-1]).clamp(max=0)
            sample_indices = torch.full_like(priors, -1, dtype=torch.long)
            sample_indices[samples] = torch.arange(sample_count, device=samples.device)
            collisions = (sample_indices[targets] >= 0).nonzero().squeeze(1)
        tokens = torch.cat([samples, targets])
        sizes = [sample_count, len(targets)]
        sample_weights, target_weights = self.output.weight.index_select(0, tokens).split(sizes)
        sample_biases, target_biases = self.output.bias.index_select(0, tokens).split(sizes)
        corrected_biases = (sample_biases - log_inclusion).to(sample_weights.dtype)
        sample_logits = compute_linear(queries, sample_weights, corrected_biases)
        # A sampled target must not count twice. Masking it outside autograd avoids two copies of
        # the logits; the masked entries get no gradient anyway.
        sample_logits.detach()[collisions, sample_indices[targets[collisions]]] = -math.inf
        target_logits = (queries.float() * target_weights).sum(1) + target_biases
        return functional.softplus(_LogSumExp.apply(sample_logits) - target_logits)


class _LogSumExp(torch.autograd.Function):
    """`logsumexp` over rows, through the fused softmax, which is several times faster on a CPU."""

    @staticmethod
    def forward(context: torch.autograd.function.FunctionCtx, logits: Tensor) -> Tensor:
        with torch.autocast(logits.device.type, enabled=False):
            probabilities = logits.softmax(1)
        context.save_for_backward(probabilities)
        return logits.amax(1).float() - probabilities.amax(1).float().log()

    @staticmethod
    def backward(
        context: "torch.autograd.function.BackwardCFunction", *gradients: Tensor
    ) -> Tensor:
        (probabilities,) = context.saved_tensors
        return probabilities * gradients[0][:, None].to(probabilities.dtype)
