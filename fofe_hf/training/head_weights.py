"""Transfers the weights of a trained head to a head with other labels."""

from collections.abc import Mapping, Sequence

import torch
from torch import nn

from ..core.errors import InputError
from ..layers.dense import Scorer
from ..modeling_fofe import FOFEHeadModel

# A new label's bias is this far below the lowest trained bias, so that it starts improbable.
NEW_LABEL_BIAS_OFFSET = 2


@torch.no_grad()
def copy_head(source_head: nn.Module, target_head: nn.Module) -> None:
    """Copy the weights of `source_head` into a head with the same labels and possibly more."""
    source_weights = dict(source_head.named_parameters())
    for name, target in target_head.named_parameters():
        source = source_weights.get(name)
        if source is None:  # A span head has no ranker and no pair scorer.
            continue
        if source.shape[1:] != target.shape[1:] or len(source) > len(target):
            raise InputError(f"the settings change the shape of {name}; add --drop-old-labels")
        target[: len(source)] = source
        target[len(source) :] = 0 if target.ndim > 1 else source.min() - NEW_LABEL_BIAS_OFFSET


@torch.no_grad()
def replace_labels(model: FOFEHeadModel, labels: Sequence[str], matches: Mapping[str, str]) -> None:
    """Replace the labels of a span model by `labels`.

    Args:
        matches: maps a new label to the old label whose weights it starts from.
    """
    config = model.config
    old_scorer = model.head.classifier[-1]
    rows = [0, *(config.label2id[matches[name]] if name in matches else None for name in labels)]
    new_scorer = Scorer(old_scorer.in_features, [0.0] * len(rows))
    new_label_bias = old_scorer.bias.min() - NEW_LABEL_BIAS_OFFSET
    for index, row in enumerate(rows):
        new_scorer.weight[index] = 0 if row is None else old_scorer.weight[row]
        new_scorer.bias[index] = new_label_bias if row is None else old_scorer.bias[row]
    model.head.classifier[-1] = new_scorer
    config.set_labels(dict(enumerate([config.id2label[0], *labels])))
