"""Heads that classify each word or the whole sequence."""

from collections.abc import Iterable, Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers.modeling_outputs import SequenceClassifierOutput, TokenClassifierOutput

from ..configuration_fofe import FOFEConfig
from ..core.constants import IGNORE_INDEX
from ..core.spelling import KIND_COUNT, OTHER, PUNCTUATION, SPACE, UNCASED_LETTER
from ..layers.blocks import StateBlock
from ..layers.dense import Dropout, Scorer, build_feed_forward
from ..layers.lexicon import Lexicon
from ..layers.word_embedding import InputEmbedding
from ..ops.packing import PackedWords, lengths_to_starts, normalize_loss

OUTSIDE_TAG = "O"
# The prefixes of the IOB, BIOES, BILOU and BMES schemes.
TAG_PREFIXES = ("B-", "I-", "M-", "E-", "L-", "S-", "U-")


def has_entity_tags(id2label: Mapping[int, str]) -> bool:
    """Whether the labels are "O" and prefixed tags, such as "B-PER" and "I-PER"."""
    tags = [label for label in id2label.values() if label != OUTSIDE_TAG]
    return all(str(tag).startswith(TAG_PREFIXES) for tag in tags) and any(
        tag.startswith(("B-", "I-")) for tag in tags
    )


def get_inside_label_ids(id2label: Mapping[int, str]) -> list[int]:
    """Return, for each label id, the id of the "I-" tag of its type, or else the id itself."""
    label2id = {label: index for index, label in id2label.items()}
    return [label2id.get(f"I-{id2label[index][2:]}", index) for index in range(len(id2label))]


class TagTransitions(nn.Module):
    """Makes the tags of adjacent words agree, by mean-field updates as in a linear-chain CRF."""

    # Lets the scores grow to several nats at the learning rate of the other weights.
    GAIN = 4.0

    def __init__(self, label_count: int, step_count: int) -> None:
        super().__init__()
        self.step_count = step_count
        self.weight = nn.Parameter(torch.zeros(2 * label_count, label_count))

    def forward(self, word_logits: Tensor, words: PackedWords) -> Tensor:
        """Return (words, labels) logits from those of each word alone."""
        logits = word_logits
        for _ in range(self.step_count):
            probabilities = logits.softmax(1)
            neighbours = [
                probabilities.roll(1, 0) * (words.positions[:, None] > 0),
                probabilities.roll(-1, 0) * (words.remaining[:, None] > 0),
            ]
            logits = word_logits + self.GAIN * torch.cat(neighbours, 1) @ self.weight.float()
        return logits


class _ClassifierHead(nn.Module):
    def __init__(self, config: FOFEConfig, input_size: int) -> None:
        super().__init__()
        self.config = config
        self.dropout = Dropout(config.dropout)
        sizes = [input_size, *config.head_hidden_sizes]
        scorer = Scorer(sizes[-1], [0.0] * config.num_labels)
        self.classifier = build_feed_forward(sizes, config.dropout, scorer)

    def classify_features(self, features: Tensor) -> Tensor:
        """Return (items, labels) logits from (items, input_size) features."""
        return self.classifier(self.dropout(features)).float()


class TokenHead(_ClassifierHead):
    """Labels each word, and gives its logits to all its tokens.

    With entity tags, the tokens after a word's first have "I-" tags in place of the other prefixes.
    """

    def __init__(self, config: FOFEConfig) -> None:
        super().__init__(config, (3 if config.span_alpha else 1) * config.hidden_size)
        self.transitions = None
        if config.transition_steps:
            self.transitions = TagTransitions(config.num_labels, config.transition_steps)

    def forward(
        self,
        states: Tensor,
        words: PackedWords,
        embedding: InputEmbedding,
        labels: Tensor | None = None,
        num_items_in_batch: Tensor | int | None = None,
    ) -> TokenClassifierOutput:
        word_logits = self.classify_words(states, words)
        loss = None
        if labels is not None:
            targets = self._build_targets(labels[words.valid_mask], words, embedding.lexicon)
            token_logits = word_logits[words.token_word_indices]
            total = functional.cross_entropy(token_logits, targets, reduction="sum")
            loss = normalize_loss(total, labels, num_items_in_batch)
        return TokenClassifierOutput(loss=loss, logits=self._expand_to_tokens(word_logits, words))

    def forward_blocks(
        self, blocks: Iterable[StateBlock], words: PackedWords, embedding: InputEmbedding
    ) -> TokenClassifierOutput:
        """Return the result of `forward` without labels, from blocks of states."""
        parts = [self.classify_words(block.states, block.words)[block.core] for block in blocks]
        return TokenClassifierOutput(logits=self._expand_to_tokens(torch.cat(parts), words))

    def classify_words(self, states: Tensor, words: PackedWords) -> Tensor:
        """Return the (words, labels) logits."""
        if alpha := self.config.span_alpha:
            states = torch.cat([states, *words.compute_fixed_codes(states, alpha)], 1)
        logits = self.classify_features(states)
        return logits if self.transitions is None else self.transitions(logits, words)

    def _expand_to_tokens(self, word_logits: Tensor, words: PackedWords) -> Tensor:
        logits = words.to_tokens(word_logits)
        if len(words) < len(words.ids) and has_entity_tags(self.config.id2label):
            continuation_mask = words.valid_mask.clone()
            continuation_mask[words.rows, words.columns[words.first_tokens]] = False
            log_probabilities = logits[continuation_mask].log_softmax(1)
            inside_ids = words.ids.new_tensor(get_inside_label_ids(self.config.id2label))
            merged = torch.zeros_like(log_probabilities).index_add(
                1, inside_ids, log_probabilities.exp()
            )
            logits[continuation_mask] = merged.clamp(min=torch.finfo(merged.dtype).tiny).log()
        return logits

    def _build_targets(self, labels: Tensor, words: PackedWords, lexicon: Lexicon | None) -> Tensor:
        """Return the (valid tokens,) training targets of the logits of each token's word."""
        # A word has one label: that of its first token, if that has any.
        first_labels = labels[words.first_tokens][words.token_word_indices]
        both_labelled = (labels != IGNORE_INDEX) & (first_labels != IGNORE_INDEX)
        targets = torch.where(both_labelled, first_labels, labels)
        if self.training and lexicon is not None and has_entity_tags(self.config.id2label):
            word_labels = targets[words.first_tokens]
            targets[words.first_tokens] = self._label_word_parts(word_labels, words, lexicon)
        return targets

    def _label_word_parts(self, labels: Tensor, words: PackedWords, lexicon: Lexicon) -> Tensor:
        """Extend (words,) entity tags over the parts into which the tokenizer split a word.

        Training scripts label only the first token of "U.S.", which is four words here. Prediction
        on raw text needs the other three to be tagged as inside the entity.
        """
        spellings = functional.pad(lexicon.spell_words(words, limit=2), (0, 1))
        kinds = spellings[:, 0] % KIND_COUNT
        # The tokenizer splits a word only next to a symbol or a letter of an unspaced script.
        separator_kinds = kinds.new_tensor([PUNCTUATION, OTHER, UNCASED_LETTER])
        is_separator = torch.isin(kinds, separator_kinds) & (spellings[:, 1] == 0)
        is_part = (is_separator | is_separator.roll(1, 0)) & (kinds != SPACE)
        is_part &= (labels == IGNORE_INDEX) & (words.positions > 0)
        indices = torch.arange(len(words), device=labels.device)
        first_labels = labels[indices.masked_fill(is_part, 0).cummax(0).values]
        inside_ids = labels.new_tensor(get_inside_label_ids(self.config.id2label))
        is_part &= first_labels != IGNORE_INDEX
        return torch.where(is_part, inside_ids[first_labels.clamp(min=0)], labels)


class SequenceHead(_ClassifierHead):
    """Labels a text from the mean and the maximum of its word states."""

    def __init__(self, config: FOFEConfig) -> None:
        super().__init__(config, 2 * config.hidden_size)

    def forward(
        self,
        states: Tensor,
        words: PackedWords,
        embedding: InputEmbedding,
        labels: Tensor | None = None,
        num_items_in_batch: Tensor | int | None = None,
    ) -> SequenceClassifierOutput:
        logits = self.classify_features(self.pool_states(states, words))
        loss = None
        if labels is not None:
            loss = normalize_loss(self._sum_losses(logits, labels), labels, num_items_in_batch)
        return SequenceClassifierOutput(loss=loss, logits=logits)

    def forward_blocks(
        self, blocks: Iterable[StateBlock], words: PackedWords, embedding: InputEmbedding
    ) -> SequenceClassifierOutput:
        """Return the result of `forward` without labels, from blocks of states."""
        lengths = words.lengths[:, None]
        means = torch.zeros(len(lengths), self.config.hidden_size, device=lengths.device)
        maxima = torch.full_like(means, -torch.inf)
        for block in blocks:
            core_words = block.words.select_range(block.core)
            pooled = self.pool_states(block.states[block.core], core_words)
            block_means, block_maxima = pooled.chunk(2, 1)
            word_counts = core_words.lengths[:, None]
            means = means + block_means * (word_counts / lengths.clamp(min=1))
            maxima = torch.where(word_counts > 0, maxima.maximum(block_maxima), maxima)
        features = torch.cat([means, maxima.masked_fill(lengths == 0, 0)], 1)
        return SequenceClassifierOutput(logits=self.classify_features(features.to(pooled.dtype)))

    def pool_states(self, states: Tensor, words: PackedWords) -> Tensor:
        """Return (batch, 2 * hidden_size): the mean and the maximum of each row's word states."""
        word_indices = torch.arange(len(words), device=states.device)
        offsets = lengths_to_starts(words.lengths)
        pooled = [
            functional.embedding_bag(word_indices, states, offsets, mode=mode)
            for mode in ("mean", "max")
        ]
        return torch.cat(pooled, 1)

    def _sum_losses(self, logits: Tensor, labels: Tensor) -> Tensor:
        config = self.config
        if config.problem_type is None:  # Inferred as the stock heads do.
            if config.num_labels == 1:
                config.problem_type = "regression"
            elif labels.is_floating_point():
                config.problem_type = "multi_label_classification"
            else:
                config.problem_type = "single_label_classification"
        if config.problem_type == "single_label_classification":
            return functional.cross_entropy(logits, labels.flatten(), reduction="sum")
        targets = labels.view_as(logits).float()
        if config.problem_type == "regression":
            return functional.mse_loss(logits, targets, reduction="sum")
        return functional.binary_cross_entropy_with_logits(logits, targets, reduction="sum")
