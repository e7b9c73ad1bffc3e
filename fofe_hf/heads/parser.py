"""Dependency parsing: selects each action from the codes of the stack and the buffer."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers.utils import ModelOutput

from ..configuration_fofe import FOFEConfig
from ..core.transitions import STACK_ORDER, Trace, parse_sentences
from ..layers.dense import Dropout, Linear, Scorer, build_feed_forward
from ..layers.word_embedding import InputEmbedding
from ..ops.packing import PackedWords, lengths_to_starts, normalize_loss, scatter_to_padded
from ..ops.scan import compute_prefix_codes

# Pointer-doubling rounds in training: the stack codes cover 2 ** DOUBLING_ROUNDS words.
DOUBLING_ROUNDS = 5
MASKED_LOGIT = -1e4


@dataclass
class ParserOutput(ModelOutput):
    """A tree for each row.

    Attributes:
        logits: (batch, words, labels) of each word's arc; label 0 is reserved for the root.
        heads: (batch, words) each word's head, counted from 1; 0 for the root; -100 at padding.
        tag_logits: (batch, words, tags) of `config.tag_labels`.
    """

    loss: Tensor | None = None
    logits: Tensor | None = None
    heads: Tensor | None = None
    tag_logits: Tensor | None = None
    hidden_states: tuple[Tensor, ...] | None = None


class ParserHead(nn.Module):
    """A greedy parser trained with a dynamic oracle, an arc labeller and a tagger."""

    def __init__(self, config: FOFEConfig) -> None:
        super().__init__()
        self.config = config
        self.dropout = Dropout(config.dropout)
        # The vectors of the root and of an empty stack position.
        self.absent = nn.Embedding(2, config.hidden_size)
        self.stack = Linear(config.hidden_size, STACK_ORDER * config.parser_size, bias=False)
        self.buffer = Linear(2 * config.hidden_size, config.parser_size)
        self.actions = Scorer(config.parser_size, [0.0] * 3)
        scorer = Scorer(config.parser_size, [0.0] * config.num_labels)
        sizes = [2 * config.hidden_size, config.parser_size]
        self.labeller = build_feed_forward(sizes, config.dropout, scorer)
        self.tagger = Scorer(config.hidden_size, [0.0] * max(len(config.tag_labels), 1))

    def forward(
        self,
        states: Tensor,
        words: PackedWords,
        embedding: InputEmbedding,
        word_spans: Tensor | None = None,
        labels: Tensor | None = None,
        head_labels: Tensor | None = None,
        tag_labels: Tensor | None = None,
        num_items_in_batch: Tensor | int | None = None,
    ) -> ParserOutput:
        """Parse each row; see `FOFEForDependencyParsing`."""
        if word_spans is None:
            columns = torch.arange(max(int(words.lengths.max()), 1), device=states.device)
            valid_mask = columns < words.lengths[:, None]
        else:
            valid_mask = word_spans[..., 0] >= 0
            states = words.pool_spans(states, *words.to_word_spans(word_spans))
        states = self.dropout(states)
        lengths = valid_mask.sum(1)
        rows, positions = valid_mask.nonzero(as_tuple=True)
        # The table has a slot for each word, one for each row's root, and a last, empty slot.
        first_slots = lengths_to_starts(lengths + 1)[rows]
        word_slots = first_slots + positions
        root_slots = first_slots + lengths[rows]
        root_vector, empty_vector = self.absent.weight.to(states.dtype)
        table = torch.cat([root_vector.expand(len(rows) + len(valid_mask), -1), empty_vector[None]])
        table = table.index_copy(0, word_slots, states)

        stack_terms = self.stack(table).float().unflatten(1, (STACK_ORDER, -1))
        right_codes = self._compute_right_codes(states, valid_mask)
        right_codes = torch.zeros_like(table).index_copy(0, word_slots, right_codes)
        buffer_terms = self.buffer(torch.cat([table, right_codes], 1)).float()
        gold_slots = None
        if head_labels is not None:
            gold_heads = head_labels[valid_mask]
            gold_slots = torch.full_like(table[:, 0], len(table) - 1, dtype=torch.long)
            gold_slots[word_slots] = torch.where(
                gold_heads > 0, first_slots + gold_heads - 1, root_slots
            )
        trace = self._run_transitions(lengths, stack_terms, buffer_terms, gold_slots)
        head_slots = torch.as_tensor(trace.heads, device=states.device)[word_slots]

        loss = None
        tag_logits = self.tagger(states).float()
        if labels is not None and gold_slots is not None:
            total = self._sum_action_losses(trace, stack_terms, buffer_terms)
            gold_head_slots = gold_slots[word_slots]
            arc_logits = self._label_arcs(
                states, table[gold_head_slots], gold_head_slots == root_slots
            )
            for logits, targets in [(arc_logits, labels), (tag_logits, tag_labels)]:
                if targets is not None:
                    total = total + functional.cross_entropy(
                        logits, targets[valid_mask], reduction="sum"
                    )
            loss = normalize_loss(total, labels, num_items_in_batch)
            if self.training:
                return ParserOutput(loss=loss)
        is_root = head_slots == root_slots
        arc_logits = self._label_arcs(states, table[head_slots], is_root)
        heads = torch.where(is_root, 0, head_slots - first_slots + 1)
        return ParserOutput(
            loss=loss,
            logits=scatter_to_padded(arc_logits, valid_mask),
            heads=scatter_to_padded(heads, valid_mask),
            tag_logits=scatter_to_padded(tag_logits, valid_mask),
        )

    def _compute_right_codes(self, states: Tensor, valid_mask: Tensor) -> Tensor:
        """Return the code of the words after each word, with the largest weight on the nearest."""
        padded = scatter_to_padded(states, valid_mask, 0)
        reversed_states = functional.pad(padded[:, 1:], (0, 0, 0, 1)).flip(1)[:, :, None]
        alpha = torch.full((1,), self.config.parser_alpha, device=states.device)
        codes = compute_prefix_codes(reversed_states, alpha)[:, :, 0].flip(1)
        return codes[valid_mask].to(states.dtype)

    def _get_action_weights(self) -> tuple[Tensor, Tensor]:
        """Return the weight and the bias of `actions`, including an adapter such as LoRA."""
        bias = self.actions.bias
        if isinstance(self.actions, Scorer):
            return self.actions.weight, bias
        return (self.actions(torch.eye(self.config.parser_size).to(bias)) - bias).T, bias

    def _run_transitions(
        self, lengths: Tensor, stack_terms: Tensor, buffer_terms: Tensor, gold_slots: Tensor | None
    ) -> Trace:
        stack, buffer, weight, bias = (
            tensor.detach().float().cpu().numpy()
            for tensor in (stack_terms, buffer_terms, *self._get_action_weights())
        )
        if gold_slots is not None or stack_terms.requires_grad:
            stack = stack.copy()  # `parse_sentences` overwrites it.
        gold = None if gold_slots is None else gold_slots.cpu().numpy()
        alpha = self.config.parser_alpha
        return parse_sentences(lengths.cpu().numpy(), stack, buffer, alpha, (weight, bias), gold)

    def _sum_action_losses(self, trace: Trace, codes: Tensor, buffer_terms: Tensor) -> Tensor:
        """Score again, with gradients, each step at which some allowed action was not optimal."""
        below_slots, step_slots, allowed_mask, best_mask = (
            torch.as_tensor(array, device=codes.device) for array in trace[1:]
        )
        step_mask = (allowed_mask != best_mask).any(1)
        step_slots = step_slots[step_mask]
        # The empty slot is below itself, and is added to a code only once.
        alpha = torch.full_like(codes[:, :1, :1], self.config.parser_alpha)
        alpha[-1] = 0
        for _ in range(DOUBLING_ROUNDS):
            codes = torch.addcmul(codes, alpha, codes.index_select(0, below_slots))
            alpha = alpha * alpha[below_slots]
            below_slots = below_slots[below_slots]
        indices = step_slots[:, :-1] * STACK_ORDER + torch.arange(STACK_ORDER, device=codes.device)
        hidden = codes.flatten(0, 1).index_select(0, indices.flatten()).unflatten(0, indices.shape)
        hidden = hidden.sum(1) + buffer_terms.index_select(0, step_slots[:, -1])
        logits = self.actions(self.dropout(hidden.relu())).float()
        allowed_mass, best_mass = (
            logits.masked_fill(~mask[step_mask], MASKED_LOGIT).logsumexp(1)
            for mask in (allowed_mask, best_mask)
        )
        return (allowed_mass - best_mass).sum()

    def _label_arcs(self, states: Tensor, head_states: Tensor, is_root: Tensor) -> Tensor:
        logits = self.labeller(torch.cat([states, head_states], 1)).float()
        is_root_label = torch.arange(logits.shape[1], device=logits.device) == 0
        return logits.masked_fill(is_root_label != is_root[:, None], MASKED_LOGIT)
