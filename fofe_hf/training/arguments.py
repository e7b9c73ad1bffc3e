"""The defaults for `TrainingArguments`."""

from transformers import TrainingArguments

from ..compatibility import limit_to_one_gpu
from ..configuration_fofe import FOFEConfig
from ..core.errors import InputError
from ..core.launcher import is_distributed
from ..devices import select_device
from ..layers.dense import has_fast_bfloat16
from ..tasks.hooks import TrainingHooks
from .recipe import Recipe

# A default run covers about this many passages, within the task's bounds on the epochs.
PASSAGES_PER_RUN = 24_000
# Maps the maximum number of passages in an epoch to the batch size.
BATCH_SIZES = {127: 1, 255: 2, 2999: 4, 5999: 8}
MAX_BATCH_SIZE = 16
# Overrides the bound on the epochs, which is too low for a corpus of a few sentences.
MIN_STEPS = 300
EVALUATION_COUNT = 15


def check_training_device(recipe: Recipe) -> None:
    """Raise `InputError` unless `Trainer` can run on `recipe.device`."""
    device = select_device(recipe.device)
    if device.index and not is_distributed():
        raise InputError(
            f"Trainer uses the first visible GPU, not device={recipe.device!r}; "
            f"set CUDA_VISIBLE_DEVICES={device.index} and pass --device {device.type}"
        )


def build_training_arguments(
    recipe: Recipe, passage_count: int, hooks: TrainingHooks, config: FOFEConfig, metric: str
) -> TrainingArguments:
    """Return `recipe.arguments`, with defaults for an epoch of `passage_count` passages."""
    # Trainer pickles its arguments into every checkpoint, so `hub_token` must not reach it.
    overrides = {
        name: value for name, value in recipe.arguments.items() if not name.startswith("hub_")
    }
    device_type = select_device(recipe.device).type
    epochs = max(min(round(PASSAGES_PER_RUN / passage_count), hooks.max_epochs), hooks.min_epochs)
    batch_sizes = (size for max_count, size in BATCH_SIZES.items() if passage_count <= max_count)
    # Evaluation and saving share one schedule, whichever of the two the user has set.
    strategy = overrides.get("eval_strategy") or overrides.get("save_strategy") or "steps"
    interval = overrides.get("eval_steps") or overrides.get("save_steps") or 1 / EVALUATION_COUNT
    should_evaluate = overrides.get("eval_strategy") != "no"
    should_save = overrides.get("save_strategy") != "no"
    defaults = {
        "num_train_epochs": max(epochs, MIN_STEPS // passage_count),
        "per_device_train_batch_size": next(batch_sizes, MAX_BATCH_SIZE),
        "learning_rate": 2e-3 if recipe.init_model else 3e-3,
        "warmup_steps": 0.05,
        "weight_decay": 0.05,
        "adam_beta2": 0.98,
        "bf16": has_fast_bfloat16(device_type == "cpu") and not overrides.get("fp16"),
        "eval_strategy": strategy if strategy not in ("no", "best") else "steps",
        "save_strategy": strategy if strategy != "no" else "steps",
        "eval_steps": interval,
        "save_steps": interval,
        "logging_steps": interval,
        "save_total_limit": 2,
        "load_best_model_at_end": should_evaluate and should_save,
        "metric_for_best_model": metric if should_evaluate else None,
        "dataloader_pin_memory": device_type == "cuda",
        "report_to": "none",
    }
    required = {
        "output_dir": str(recipe.output),
        "use_cpu": device_type == "cpu",
        "remove_unused_columns": False,
        # Trainer would push the whole output directory; `TrainedModel` pushes the model alone.
        "push_to_hub": False,
    }
    task_defaults = hooks.get_default_arguments(passage_count, config)
    arguments = TrainingArguments(**defaults | task_defaults | overrides | required)
    # DataParallel cannot split these batches: several GPUs need a launcher.
    limit_to_one_gpu(arguments)
    return arguments
