"""The registry of tasks, and the loading of a checkpoint by its task."""

from pathlib import Path

from transformers import PreTrainedTokenizerBase

from ..bundled import resolve_model
from ..configuration_fofe import FOFEConfig
from ..core.errors import InputError
from ..kb import KnowledgeBase, open_kb
from ..kb.sources import KbSource
from ..modeling_fofe import FOFEHeadModel
from . import classify, link, lm, ner, parse, pretrain, pronoun, relation, tag
from .loading import load_config, load_tokenizer
from .specification import Task

_TASK_MODULES = (ner, link, tag, classify, relation, pronoun, parse, lm, pretrain)
TASKS: dict[str, Task] = {module.TASK.name: module.TASK for module in _TASK_MODULES}


def get_task(config: FOFEConfig) -> Task | None:
    """Return the task of a checkpoint's head, or None if it has no single head."""
    tasks = (task for task in TASKS.values() if task.model_class.__name__ in config.architectures)
    return next(tasks, None)


def load_task_model(
    name: str | Path, kb: KnowledgeBase | KbSource | None = None
) -> tuple[Task, FOFEHeadModel, PreTrainedTokenizerBase]:
    """Return a checkpoint's task, model and tokenizer.

    Args:
        kb: replaces a linker's base. With a span model, it makes the task that of linking.
    """
    name = resolve_model(name)
    task = get_task(load_config(name))
    if task is None:
        raise InputError(f"{name} has no head for {', '.join(TASKS)}; train one with fofe train")
    if kb is not None and task is ner.TASK:
        return link.TASK, task.model_class.from_pretrained(name), load_tokenizer(name)
    if kb is not None and task is not link.TASK:
        raise InputError(f"--kb is for a span model or a linker, and {name} is a {task.name} model")
    options = {} if kb is None else {"kb": open_kb(kb)}
    return task, task.model_class.from_pretrained(name, **options), load_tokenizer(name)
