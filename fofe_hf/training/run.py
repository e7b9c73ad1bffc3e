"""A whole training run: read, summarise, build, train, tune, save and push."""

import logging
import math
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from transformers import PreTrainedTokenizerBase, set_seed

from ..core.errors import InputError
from ..core.launcher import is_main_process
from ..data.reading import Source
from ..modeling_fofe import FOFEPreTrainedModel
from ..models.multitask import FOFEForMultiTask
from ..tasks.loading import load_config, load_tokenizer
from .arguments import build_training_arguments, check_training_device
from .assembly import ModelBuilder
from .cards import Provenance, build_model_card, get_source_names
from .corpus import Corpus
from .hub import prepare_hub_target
from .mixture import Mixture, TaskStream
from .optimizer import MuonAdamW
from .output import (
    Manifest,
    check_output_directory,
    check_resumed_output,
    claim_output,
    lock_run_output,
    remove_checkpoints,
)
from .recipe import Labeller, Options, Recipe, TaskData
from .resuming import (
    RunFingerprint,
    check_epoch_length,
    check_unfingerprinted_model,
    find_checkpoint,
)
from .trained_model import TrainedModel
from .trainer import TaskTrainer, get_task_model

logger = logging.getLogger("fofe_hf")
WRITER = "train"
_CARD_ARGUMENTS = ("per_device_train_batch_size", "learning_rate", "weight_decay", "bf16", "seed")


def train(
    task: str,
    train: Source,
    dev: Source | None = None,
    *,
    output: str | Path,
    read_options: Options | None = None,
    labeller: Labeller | None = None,
    **options: object,
) -> TrainedModel:
    """Train a model for one of `fofe_hf.tasks.TASKS`, and save it in `output`.

    Args:
        labeller: a `Teacher` or a `NameList` that labels the training text.
        options: the fields of `Recipe` and of `TrainingArguments`.
    """
    data = TaskData(task, train, dev, read_options=read_options or {}, labeller=labeller)
    return train_tasks([data], output=output, **options)


def train_tasks(
    tasks: Sequence[TaskData], *, output: str | Path, **options: object
) -> TrainedModel:
    """Train tasks on one encoder. The main task is saved in `output`, and the others below it."""
    return run_recipe(tasks, Recipe.from_options(output, options))


def run_recipe(tasks: Sequence[TaskData], recipe: Recipe) -> TrainedModel:
    """Train `tasks` with the settings of `recipe`, while holding the lock on its output."""
    main_name = _validate_tasks(tasks, recipe)
    other_names = {data.name or data.task for data in tasks} - {main_name}
    check_training_device(recipe)
    directory = Path(recipe.output)
    with lock_run_output(directory):
        checkpoint = find_checkpoint(recipe)
        has_progress = checkpoint is not None and checkpoint.resolve().parent == directory.resolve()
        if is_main_process():
            # A run that was killed during its first checkpoint has left only an incomplete one.
            is_restart = recipe.resume and Manifest.from_directory(directory) == Manifest(WRITER)
            check_output_directory(directory, recipe.overwrite or has_progress or is_restart)
            if not recipe.overwrite:
                check_resumed_output(directory, WRITER, other_names)
        hub_target = prepare_hub_target(recipe)

        corpora = [Corpus.from_task_data(data, recipe) for data in tasks]
        main_corpus = next(corpus for corpus in corpora if corpus.name == main_name)
        trainer, recipe = _prepare_training(corpora, main_corpus, recipe, checkpoint)
        if trainer.args.should_save:
            if not has_progress:
                remove_checkpoints(directory)
            claim_output(directory, WRITER, other_names)
        trainer.train(resume_from_checkpoint=checkpoint and str(checkpoint))
        trainer.accelerator.unwrap_model(trainer.model, keep_fp32_wrapper=False).eval()

        results = {corpus.name: _finalize_task(corpus, trainer, recipe) for corpus in corpora}
        result = results.pop(main_name)
        result.tasks = results
        if trainer.args.should_save:
            result.save_run_output(directory, WRITER, hub_target)
    trainer.accelerator.wait_for_everyone()
    return result


def _validate_tasks(tasks: Sequence[TaskData], recipe: Recipe) -> str:
    """Raise `InputError` if `tasks` and `recipe` are inconsistent; return the main task's name."""
    names = [data.name or data.task for data in tasks]
    for data, name in zip(tasks, names, strict=True):
        if names.count(name) > 1 or not re.fullmatch(r"\w[\w.-]*", name):
            raise InputError(f"each task needs a unique name of letters and digits, not {name!r}")
        if data.weight is not None and not data.weight > 0:
            raise InputError(f"the weight of {name} is {data.weight}; it must be above 0")
    main_name = recipe.main_task or names[0]
    if main_name not in names:
        raise InputError(f"the main task {main_name!r} is not among {', '.join(names)}")
    if recipe.teacher and all(data.task != "pretrain" for data in tasks):
        raise InputError("only pretrain takes --teacher; to learn a model's labels, use distill")
    if recipe.kb is not None and all(data.task != "link" for data in tasks):
        raise InputError("only link takes --kb")
    return main_name


def _prepare_training(
    corpora: list[Corpus], main_corpus: Corpus, recipe: Recipe, checkpoint: Path | None
) -> tuple[TaskTrainer, Recipe]:
    """Return the trainer, and `recipe` with any bundled model that was selected for it."""
    fingerprint = RunFingerprint.from_run(corpora, recipe)
    is_verified = checkpoint is None or fingerprint.check_saved(checkpoint)
    set_seed(recipe.seed)
    builder = ModelBuilder(corpora, main_corpus, recipe)
    _log_summary(builder, recipe)
    set_seed(recipe.seed)
    model, tokenizer = (
        _load_checkpoint(checkpoint, builder) if checkpoint else builder.build_model()
    )
    trainer = _build_trainer(model, tokenizer, main_corpus, builder, fingerprint)
    if checkpoint and not is_verified:
        documents = [document for corpus in corpora for document in corpus.train]
        arguments = trainer.args
        batch_count = math.ceil(len(trainer.mixture) / arguments.train_batch_size)
        batches_per_step = arguments.world_size * arguments.gradient_accumulation_steps
        steps_per_epoch = math.ceil(batch_count / batches_per_step)
        check_epoch_length(checkpoint, arguments.train_batch_size, steps_per_epoch)
        check_unfingerprinted_model(checkpoint, documents, recipe.settings)
    return trainer, builder.recipe


def _log_summary(builder: ModelBuilder, user_recipe: Recipe) -> None:
    recipe = builder.recipe
    messages = []
    if recipe.init != user_recipe.init:
        [name] = get_source_names(recipe.init)
        messages.append((logging.INFO, f"Starting from {name}; --init none turns that off"))
    elif recipe.vectors and not user_recipe.vectors:
        [name] = get_source_names(recipe.vectors)
        messages.append((logging.INFO, f"Using the vectors of {name}; --init none turns that off"))
    for corpus in builder.corpora:
        summary = corpus.format_summary(builder.aligner, builder.get_task_config(corpus))
        # Diagnostics are logged as a warning, which Python callers see by default.
        messages.append((logging.WARNING if corpus.diagnostics.counts else logging.INFO, summary))
    for level, message in messages if is_main_process() else ():
        logger.log(level, "%s", message)


def _load_checkpoint(
    checkpoint: Path, builder: ModelBuilder
) -> tuple[FOFEPreTrainedModel, PreTrainedTokenizerBase]:
    corpora = builder.corpora
    config = load_config(checkpoint)
    model_class = FOFEForMultiTask if len(corpora) > 1 else corpora[0].task.model_class
    if model_class.__name__ not in config.architectures:
        raise InputError(f"{checkpoint} holds {config.architectures}, not {model_class.__name__}")
    model = model_class.from_pretrained(checkpoint)
    for corpus in corpora:
        saved_labels = get_task_model(model, corpus.name).config.id2label
        if saved_labels != builder.get_task_config(corpus).id2label:
            raise InputError(f"{checkpoint} was trained on other labels than this data has")
    return model, load_tokenizer(checkpoint)


def _build_trainer(
    model: FOFEPreTrainedModel,
    tokenizer: PreTrainedTokenizerBase,
    main_corpus: Corpus,
    builder: ModelBuilder,
    fingerprint: RunFingerprint,
) -> TaskTrainer:
    """Run steps 5 to 7 of `TrainingHooks`, and return the trainer."""
    recipe = builder.recipe
    corpora = builder.corpora
    streams = {}
    dev_rows = {}
    for corpus in corpora:
        hooks = corpus.hooks
        task_model = get_task_model(model, corpus.name)
        hooks.initialize_model(task_model, tokenizer)
        dev_rows[corpus.name] = corpus.build_dev_rows(builder.aligner, task_model.config)
        streams[corpus.name] = TaskStream(
            passages=hooks.build_passages(hooks.prepare_documents(corpus.train), builder.aligner),
            sampler=hooks.build_sampler(corpus.train, task_model.config),
            collator=hooks.build_collator(tokenizer, task_model.config, recipe.seed),
            weight=corpus.data.weight,
        )
    mixture = Mixture(streams, main_corpus.name, recipe.temperature, recipe.seed)
    config = get_task_model(model, main_corpus.name).config
    prefix = f"{main_corpus.name}_" if len(corpora) > 1 else ""
    metric = prefix + main_corpus.hooks.main_metric
    arguments = build_training_arguments(recipe, len(mixture), main_corpus.hooks, config, metric)
    trainer = TaskTrainer(
        corpora,
        mixture,
        dev_rows,
        fingerprint,
        model=model,
        args=arguments,
        processing_class=tokenizer,
    )
    if "optim" not in recipe.arguments:
        trainer.optimizer = MuonAdamW(
            model,
            arguments.learning_rate,
            arguments.weight_decay,
            betas=(arguments.adam_beta1, arguments.adam_beta2),
            eps=arguments.adam_epsilon,
        )
    return trainer


def _finalize_task(corpus: Corpus, trainer: TaskTrainer, recipe: Recipe) -> TrainedModel:
    """Tune and score one task of a finished run, and return its model."""
    task = corpus.task
    model = trainer.task_models[corpus.name]
    tokenizer = trainer.processing_class
    if task.tuned_fields and recipe.settings.keys().isdisjoint(task.tuned_fields):
        task.build_predictor(model, tokenizer).tune_config(corpus.dev)
    other_corpora = [other for other in trainer.corpora if other is not corpus]
    provenance = Provenance.from_corpus(corpus, recipe, other_corpora)
    provenance.scores = trainer.compute_dev_scores(corpus)
    provenance.settings["steps"] = trainer.state.global_step
    provenance.settings |= {name: getattr(trainer.args, name) for name in _CARD_ARGUMENTS}
    build_card = partial(build_model_card, model.config, task, provenance)
    return TrainedModel(model, tokenizer, provenance.scores, build_card)
