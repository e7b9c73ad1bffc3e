"""Knowledge-enhanced embeddings (Liu et al., 2016): increases the similarity of related words."""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.nn import functional

from ..core.errors import InputError
from ..core.tokenization import WordSplitter
from ..layers.lexicon import find_rows
from ..ops.packing import expand_ranges, lengths_to_starts
from .vectors import WordVectors

MARGIN = 0.4
EPOCHS = 4
PAIR_BATCH_SIZE = 256
LEARNING_RATE = 0.1
# The weight of a word's squared distance from its original vector, in each batch that has the word.
REGULARIZATION_WEIGHT = 0.3
# This many of the most frequent words are ignored in a phrase that has other words.
STOP_WORD_COUNT = 50


def _encode_phrases(vectors: WordVectors, texts: Iterable[str]) -> dict[str, list[int]]:
    """Map each text to the rows of its words in `vectors`, omitting texts with no known word."""
    word_to_row = vectors.build_word_index()
    splitter = WordSplitter()
    phrases = {}
    for text in texts:
        words = (
            word.lower() if word.istitle() and " " in text else word for word in splitter(text)
        )
        if rows := [word_to_row[word] for word in words if word.isalnum() and word in word_to_row]:
            phrases[text] = [row for row in rows if row >= STOP_WORD_COUNT] or rows
    return phrases


def enhance_vectors(
    vectors: WordVectors, pairs: Iterable[tuple[str, str]], seed: int = 0
) -> WordVectors:
    """Return vectors in which each pair's head is closer to its tail than to unrelated tails.

    The loss is a hinge on cosine similarities, with the hardest in-batch negative. A phrase's
    vector is the sum of its words' vectors. The norm of each vector is preserved.
    """
    pairs = sorted(set(pairs))
    phrases = _encode_phrases(vectors, dict.fromkeys(text for pair in pairs for text in pair))
    phrase_ids = {text: index for index, text in enumerate(phrases)}
    pair_ids = torch.tensor(
        [
            (phrase_ids[head], phrase_ids[tail])
            for head, tail in pairs
            if head in phrases and tail in phrases and phrases[head] != phrases[tail]
        ]
    )
    if not len(pair_ids):
        raise InputError("no pair of the knowledge source has vectors for both its head and tail")
    phrase_rows = torch.tensor([row for rows in phrases.values() for row in rows])
    lengths = torch.tensor(list(map(len, phrases.values())))
    starts = lengths_to_starts(lengths)
    related_keys = _pack_pair_keys(*torch.cat([pair_ids, pair_ids.flip(1)]).T).sort().values

    original = functional.normalize(vectors.values)
    enhanced = original.clone()
    generator = torch.Generator().manual_seed(seed)
    for epoch in range(EPOCHS):
        shuffled = pair_ids[torch.randperm(len(pair_ids), generator=generator)]
        for batch in (shuffled.flip(1) if epoch % 2 else shuffled).split(PAIR_BATCH_SIZE):
            batch_phrases = batch.T.flatten()
            indices, offsets = expand_ranges(starts[batch_phrases], lengths[batch_phrases])
            rows, inverse = phrase_rows[indices].unique(return_inverse=True)
            weights = enhanced[rows].requires_grad_()
            sums = functional.embedding_bag(inverse, weights, offsets[:-1], mode="sum")
            heads, tails = functional.normalize(sums).chunk(2)
            loss = _compute_hinge_loss(heads, tails, batch, related_keys)
            loss += REGULARIZATION_WEIGHT * (weights - original[rows]).square().sum()
            (gradient,) = torch.autograd.grad(loss, weights)
            step = LEARNING_RATE * gradient / gradient.norm(dim=1, keepdim=True).clamp(min=1)
            enhanced[rows] = functional.normalize(weights.detach() - step)
    return WordVectors(vectors.words, enhanced * vectors.values.norm(dim=1, keepdim=True))


def _pack_pair_keys(head_ids: Tensor, tail_ids: Tensor) -> Tensor:
    return (head_ids << 32) + tail_ids


def _compute_hinge_loss(heads: Tensor, tails: Tensor, ids: Tensor, related_keys: Tensor) -> Tensor:
    """Return the summed hinge loss. A negative that is related to its head has similarity 0.

    Args:
        heads, tails: (pairs, width) unit vectors.
        ids: (pairs, 2) phrase ids of the heads and tails.
        related_keys: the sorted keys of all related pairs, in both directions.
    """
    head_ids, tail_ids = ids.T
    with torch.no_grad():
        excluded = (head_ids[:, None] == tail_ids) | (tail_ids[:, None] == tail_ids)
        best_scores, negatives = (heads @ tails.T).masked_fill(excluded, -torch.inf).max(1)
        is_related = find_rows(related_keys, _pack_pair_keys(head_ids, tail_ids[negatives])) > 0
    negative_scores = (heads * tails[negatives]).sum(1)
    negative_scores = negative_scores.masked_fill(is_related | best_scores.isinf(), 0)
    return (MARGIN + negative_scores - (heads * tails).sum(1)).relu().sum()
