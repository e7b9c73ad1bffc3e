"""Combines the outputs of an ensemble's members into the output of one model."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from ..configuration_fofe import FOFEConfig
from ..core.decoding import ScoredSpan, decode_spans, iter_scored_spans
from .span import pad_spans

MIN_PROBABILITY = 1e-9
# The weight of the averaged probabilities in a vote, where they only break ties.
TIE_BREAK_WEIGHT = 1e-3


def combine_labels(logits: Sequence[Tensor], config: FOFEConfig) -> Tensor:
    """Return (..., labels) logits from each member's."""
    stacked = torch.stack(list(logits))
    is_vote = config.combination == "vote"
    if config.problem_type == "regression":
        return stacked.quantile(0.5, 0) if is_vote else stacked.mean(0)
    is_multi_label = config.problem_type == "multi_label_classification"
    probabilities = stacked.sigmoid() if is_multi_label else stacked.softmax(-1)
    if is_vote:
        votes = stacked > 0 if is_multi_label else stacked == stacked.amax(-1, keepdim=True)
        probabilities = votes.float().lerp(probabilities, TIE_BREAK_WEIGHT)
    mean = probabilities.mean(0)
    return mean.logit(1e-7) if is_multi_label else mean.clamp(MIN_PROBABILITY).log()


def combine_spans(
    member_logits: Sequence[Tensor], member_spans: Sequence[Tensor], config: FOFEConfig
) -> tuple[Tensor, Tensor]:
    """Return the `logits` and `spans` of the union of the members' candidates.

    A member gives the label "no mention" to every span that it does not propose.
    """
    parts = [
        _collect_votes(logits, spans, config, index)
        if config.combination == "vote"
        else _collect_probabilities(logits, spans)
        for index, (logits, spans) in enumerate(zip(member_logits, member_spans, strict=True))
    ]
    locations, probabilities = map(torch.cat, zip(*parts, strict=True))
    rows, starts, ends = locations.unbind(1)
    radix = int(ends.max()) + 1 if len(ends) else 1
    keys, inverse = ((rows * radix + starts) * radix + ends).unique(return_inverse=True)
    sums = probabilities.new_zeros(len(keys), probabilities.shape[1])
    means = sums.index_add(0, inverse, probabilities)[:, 1:] / len(parts)
    # Slightly reduced, so that exactly half the votes reach a threshold of 0.5 despite rounding.
    no_mention = (1 - means.sum(1, keepdim=True)) * (1 - 1e-5)
    logits = torch.cat([no_mention, means], 1).clamp(MIN_PROBABILITY).log()
    spans = torch.stack([keys // radix % radix, keys % radix], 1)
    return pad_spans(logits, spans, keys // radix**2, len(member_logits[0]))


def _collect_probabilities(logits: Tensor, spans: Tensor) -> tuple[Tensor, Tensor]:
    """Return (spans, 3) row, start and end, and (spans, labels) probabilities."""
    rows, columns = (spans[..., 0] >= 0).nonzero(as_tuple=True)
    return torch.cat([rows[:, None], spans[rows, columns]], 1), logits[rows, columns].softmax(1)


def _collect_votes(
    logits: Tensor, spans: Tensor, config: FOFEConfig, member_index: int
) -> tuple[Tensor, Tensor]:
    """Return the locations and one-hot labels of the mentions that the member alone would find."""
    settings = (config.members or [])[member_index]
    candidates_by_row: dict[int, list[ScoredSpan]] = {}
    arrays = logits.detach().cpu().numpy(), spans.cpu().numpy()
    for row, start, end, label, score in iter_scored_spans(*arrays, settings["threshold"]):
        candidates_by_row.setdefault(row, []).append(ScoredSpan(start, end, label, score))
    mentions = [
        (row, span.start, span.end, span.label)
        for row, candidates in candidates_by_row.items()
        for span in decode_spans(candidates, settings["decoding"], settings["nested"])
    ]
    table = spans.new_tensor(mentions).view(-1, 4)
    return table[:, :3], functional.one_hot(table[:, 3], config.num_labels).float()
