"""Finds the checkpoint to resume from, and verifies that the data and settings are unchanged."""

import hashlib
import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..core.atomic_write import write_atomically
from ..core.document import Document
from ..core.errors import InputError
from ..tasks.loading import load_config, load_tokenizer, read_json_file
from .cards import describe_recipe, get_source_names
from .corpus import Corpus
from .output import list_checkpoints
from .recipe import Recipe
from .vocabulary import Vocabulary

FINGERPRINT_FILE = "run_fingerprint.json"
# Trainer writes this file last, so a checkpoint without it is incomplete.
TRAINER_STATE_FILE = "trainer_state.json"
# Bounds of the vocabulary comparison in `check_unfingerprinted_model`.
COMPARED_WORD_COUNT = 5000
MAX_MISSING_WORD_SHARE = 0.01
# The `TrainingArguments` that determine an update or the best checkpoint. The duration is not one.
_COMPARED_ARGUMENTS = (
    *("per_device_train_batch_size", "gradient_accumulation_steps", "data_seed", "max_grad_norm"),
    *("learning_rate", "lr_scheduler_type", "lr_scheduler_kwargs", "warmup_steps", "weight_decay"),
    *("optim", "optim_args", "adam_beta1", "adam_beta2", "adam_epsilon", "label_smoothing_factor"),
    *("train_sampling_strategy", "dataloader_drop_last", "metric_for_best_model"),
)
_REMEDY = "resume with the original data and flags, or pass --overwrite without --resume to restart"


def find_checkpoint(recipe: Recipe) -> Path | None:
    """Return the checkpoint that `recipe` resumes from, or None to start at step 0."""
    requested = recipe.arguments.get("resume_from_checkpoint")
    if requested and str(requested).lower() != "true":
        if not Path(requested, TRAINER_STATE_FILE).is_file():
            raise InputError(f"{requested} is no checkpoint: it has no {TRAINER_STATE_FILE}")
        return Path(requested)
    if not (requested or recipe.resume):
        return None
    for checkpoint in reversed(list_checkpoints(Path(recipe.output))):
        if (checkpoint / TRAINER_STATE_FILE).is_file():
            return checkpoint
    if Path(recipe.output, "config.json").exists() and not recipe.overwrite:
        raise InputError(
            f"{recipe.output} holds a model, but no checkpoint to resume from; "
            "pass --overwrite to replace it"
        )
    return None


def _compute_data_digest(documents: Sequence[Document]) -> str:
    """Return a digest of the texts and annotations, independent of the file's name and format."""
    digest = hashlib.sha256()
    for document in documents:
        mentions = [
            (mention.span, mention.label, mention.kb_id, mention.nil_cluster, mention.candidates)
            for mention in document.mentions
        ]
        content: list[object] = [document.text, mentions, document.unlabelled, document.words]
        content += [document.tags, document.label, document.relations]
        digest.update(
            json.dumps([content, document.question, document.trees], default=str).encode()
        )
    return digest.hexdigest()


@dataclass(frozen=True)
class RunFingerprint:
    """The digests of a run's data, and its settings, without any directory names or tokens."""

    data: Mapping[str, str]
    settings: Mapping[str, object]

    @classmethod
    def from_run(cls, corpora: Sequence[Corpus], recipe: Recipe, **extra: object) -> RunFingerprint:
        """Return the fingerprint of freshly read `corpora`, with `extra` among the settings."""
        data = {}
        for corpus in corpora:
            data[f"training data of {corpus.name}"] = _compute_data_digest(corpus.train)
            data[f"dev data of {corpus.name}"] = _compute_data_digest(corpus.dev)
        settings = describe_recipe(recipe) | {
            "init": recipe.init and get_source_names(recipe.init)[0],
            "tokenizer": recipe.tokenizer and get_source_names(recipe.tokenizer)[0],
            "tasks": [[corpus.name, corpus.task.name, corpus.data.weight] for corpus in corpora],
            "main_task": recipe.main_task or corpora[0].name,
            "temperature": recipe.temperature,
            "drop_old_labels": recipe.drop_old_labels,
            "seed": recipe.seed,
            **{name: recipe.arguments.get(name) for name in _COMPARED_ARGUMENTS},
            **extra,
        }
        return cls(data, json.loads(json.dumps(settings, default=str)))

    def save_to(self, directory: Path) -> None:
        with write_atomically(directory / FINGERPRINT_FILE) as path:
            path.write_text(json.dumps({"data": self.data, "settings": self.settings}), "utf-8")

    def check_saved(self, directory: Path) -> bool:
        """Raise `InputError` if `directory` has another fingerprint; return whether it has one."""
        if not (directory / FINGERPRINT_FILE).exists():
            return False
        saved = read_json_file(directory / FINGERPRINT_FILE)
        for name in {**saved["settings"], **self.settings}:
            _check_setting(directory, name, saved["settings"].get(name), self.settings.get(name))
        for name, digest in self.data.items():
            if saved["data"].get(name) != digest:
                raise InputError(f"the {name} has changed since {directory} was saved; {_REMEDY}")
        return True


def _check_setting(directory: Path, name: str, saved_value: object, value: object) -> None:
    if saved_value != value:
        saved, current = ("unset" if item is None else repr(item) for item in (saved_value, value))
        raise InputError(f"{name} is {current}, but was {saved} in {directory}; {_REMEDY}")


def check_unfingerprinted_model(
    directory: Path, documents: Sequence[Document], settings: Mapping[str, object]
) -> None:
    """Compare a model from a version that saved no fingerprint with the data and `settings`.

    Its config must match `settings`, and its tokenizer must have the repeated words of `documents`.
    """
    config = load_config(directory)
    for name, value in settings.items():
        values = json.loads(json.dumps([getattr(config, name), value]))  # Tuples become lists.
        _check_setting(directory, name, *values)
    tokenizer = load_tokenizer(directory)
    vocabulary = Vocabulary([document.text for document in documents], tokenizer)
    words = vocabulary.repeated_words[:COMPARED_WORD_COUNT]
    missing_words = set(words) - tokenizer.get_vocab().keys()
    if not config.token_table and len(missing_words) > MAX_MISSING_WORD_SHARE * len(words):
        raise InputError(
            f"{directory} was trained on other text: its tokenizer lacks {len(missing_words):,} "
            f"repeated words of this data, such as {min(missing_words)!r}; {_REMEDY}"
        )
    logging.getLogger("fofe_hf").warning(
        "%s has no %s, so the data and settings are only compared with its config and tokenizer",
        directory,
        FINGERPRINT_FILE,
    )


def check_epoch_length(checkpoint: Path, batch_size: int, steps_per_epoch: int) -> None:
    """Raise `InputError` unless `checkpoint` was saved with this batch size and amount of data."""
    state = read_json_file(checkpoint / TRAINER_STATE_FILE)
    _check_setting(checkpoint, "train_batch_size", state["train_batch_size"], batch_size)
    if abs(state["epoch"] * steps_per_epoch - state["global_step"]) >= 1:
        raise InputError(f"{checkpoint} was trained on another amount of data; {_REMEDY}")
