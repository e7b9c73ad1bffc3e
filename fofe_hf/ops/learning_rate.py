"""Warns when a FOFE model is trained at a learning rate meant for large transformers."""

import logging
from functools import cache
from weakref import WeakKeyDictionary

from torch import nn
from torch.optim.optimizer import Optimizer, register_optimizer_step_pre_hook

# Peak rates up to this value get the warning. The default of `TrainingArguments` is 5e-5.
LOW_LEARNING_RATE = 1e-4
RECOMMENDED_LEARNING_RATE = "3e-3"

_is_checked: WeakKeyDictionary[nn.Module, bool] = WeakKeyDictionary()


def _check_learning_rate(optimizer: Optimizer, *_: object) -> None:
    peak_rates = []
    for model in [model for model, is_checked in list(_is_checked.items()) if not is_checked]:
        parameter_ids = set(map(id, model.parameters()))
        for group in optimizer.param_groups:
            if not parameter_ids.isdisjoint(map(id, group["params"])):
                _is_checked[model] = True
                # Schedulers store the peak rate as `initial_lr`. Adafactor may have no rate.
                peak_rates.append(float(group.get("initial_lr", group.get("lr")) or 0))
    if 0 < (peak_rate := max(peak_rates, default=0)) <= LOW_LEARNING_RATE:
        logging.getLogger("fofe_hf").warning(
            "The learning rate %g is far too low for a FOFE network, which will learn little; "
            "set learning_rate to about %s",
            peak_rate,
            RECOMMENDED_LEARNING_RATE,
        )


@cache
def _register_step_hook() -> None:
    register_optimizer_step_pre_hook(_check_learning_rate)


def watch_learning_rate(model: nn.Module) -> None:
    """Check the learning rate once, at the first step of an optimizer that updates `model`.

    `Trainer` does not give a model its arguments, so the check is a hook of every optimizer.
    """
    _register_step_hook()
    _is_checked.setdefault(model, False)
