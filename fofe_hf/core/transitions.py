"""The arc-hybrid transition system, vectorized over the sentences of a batch.

Arrays are indexed by slot: each sentence has one slot per word, followed by one for its root, and
the last slot of the batch is a sentinel for "no word". A sentence of n words takes 2n actions, and
any sequence of allowed actions yields a projective tree with one root.
"""

from typing import NamedTuple

import numpy as np

SHIFT, LEFT_ARC, RIGHT_ARC = range(3)
# The parser state is the stack's FOFE code at this many top positions, and the buffer's code.
STACK_ORDER = 3


class Trace(NamedTuple):
    """The result of parsing, and the steps taken. Steps are recorded only with gold heads.

    Attributes:
        heads: (slots,) the head of each word.
        below: (slots,) the slot that was on top of the stack when each word was pushed.
        states: (steps, STACK_ORDER + 1) the top slots of the stack, and the front of the buffer.
        allowed: (steps, 3) mask of the legal actions.
        best: (steps, 3) mask of the legal actions with the minimum oracle cost.
    """

    heads: np.ndarray
    below: np.ndarray
    states: np.ndarray
    allowed: np.ndarray
    best: np.ndarray


class _DynamicOracle:
    """Counts the gold arcs that each action makes unreachable (Goldberg and Nivre, 2013)."""

    def __init__(self, gold_heads: np.ndarray) -> None:
        self.gold_heads = gold_heads
        # For each slot, the number of its gold dependents in the buffer and on the stack.
        self.buffer_dependents = np.bincount(gold_heads, minlength=len(gold_heads))
        self.stack_dependents = np.zeros_like(self.buffer_dependents)
        self.is_on_stack = np.zeros(len(gold_heads), bool)

    def compute_costs(self, top: np.ndarray, second: np.ndarray, front: np.ndarray) -> np.ndarray:
        """Return the (sentences, 3) costs of SHIFT, LEFT_ARC and RIGHT_ARC."""
        top_head = self.gold_heads[top]
        front_head = self.gold_heads[front]
        shift = self.stack_dependents[front] + (self.is_on_stack[front_head] & (front_head != top))
        left_arc = self.buffer_dependents[top] + ((top_head == second) | (top_head > front))
        right_arc = self.buffer_dependents[top] + (top_head >= front)
        return np.stack([shift, left_arc, right_arc], 1)

    def apply_step(self, pushed: np.ndarray, popped: np.ndarray) -> None:
        self.buffer_dependents[self.gold_heads[pushed]] -= 1
        self.stack_dependents[self.gold_heads[pushed]] += 1
        self.stack_dependents[self.gold_heads[popped]] -= 1
        self.is_on_stack[pushed] = True
        self.is_on_stack[popped] = False


def parse_sentences(
    lengths: np.ndarray,
    stack_terms: np.ndarray,
    buffer_terms: np.ndarray,
    alpha: float,
    scorer: tuple[np.ndarray, np.ndarray],
    gold: np.ndarray | None = None,
) -> Trace:
    """Parse greedily, taking the highest-scoring allowed action at each step.

    Args:
        lengths: (sentences,) word counts.
        stack_terms: (slots, STACK_ORDER, width) each word's contribution to the hidden layer from
            each stack position. The layer is linear in the FOFE code, so the terms are encoded
            instead of the word states. The array is overwritten with those codes.
        buffer_terms: (slots, width) the contribution of the buffer that starts at each slot.
        alpha: the forgetting factor of the stack's code.
        scorer: the (3, width) weight and (3,) bias from the hidden layer to the action logits.
        gold: (slots,) gold heads, to record each step with its optimal actions.
    """
    sentinel = len(buffer_terms) - 1
    codes = stack_terms
    weight, bias = scorer
    heads, below = np.full((2, sentinel + 1), sentinel)
    # Sorted by descending length, the unfinished sentences are always a prefix of the batch.
    order = np.argsort(-lengths, kind="stable")
    roots = ((lengths + 1).cumsum() - 1)[order]
    fronts = roots - lengths[order]
    tops = np.full(len(order), sentinel)
    oracle = None if gold is None else _DynamicOracle(gold)
    steps = [(np.zeros((0, STACK_ORDER + 1), int), *np.zeros((2, 0, 3), bool))]
    step_indices = np.arange(2 * lengths.max(initial=0))
    for active_count in np.searchsorted(-2 * lengths[order], -step_indices):
        top = tops[:active_count]
        front = fronts[:active_count]
        second = below[top]
        third = below[second]
        hidden = buffer_terms[front] + codes[top, 0] + codes[second, 1] + codes[third, 2]
        logits = np.maximum(hidden, 0, out=hidden) @ weight.T + bias
        can_shift = front < roots[:active_count]
        has_second = second != sentinel
        allowed = np.stack(
            [can_shift, (top != sentinel) & (can_shift | ~has_second), has_second], 1
        )
        actions = np.where(allowed, np.nan_to_num(logits), -np.inf).argmax(1)
        is_shift = actions == SHIFT
        pushed = front[is_shift]
        popped = top[~is_shift]
        if oracle:
            costs = np.where(allowed, oracle.compute_costs(top, second, front), sentinel + 2)
            state = np.stack([top, second, third, front], 1)
            steps.append((state, allowed, costs == costs.min(1, keepdims=True)))
            oracle.apply_step(pushed, popped)
        below[pushed] = top[is_shift]
        codes[pushed] += alpha * codes[top[is_shift]]
        heads[popped] = np.where(actions == LEFT_ARC, front, second)[~is_shift]
        tops[:active_count] = np.where(is_shift, front, second)
        fronts[:active_count] += is_shift
    return Trace(heads, below, *map(np.concatenate, zip(*steps, strict=True)))
