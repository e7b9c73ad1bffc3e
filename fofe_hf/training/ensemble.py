"""Trains several models, on folds or from different seeds, and saves them as one."""

import logging
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from random import Random
from statistics import fmean

from ..bundled import resolve_model
from ..configuration_fofe import COMBINATIONS
from ..core.document import Document
from ..core.errors import InputError
from ..core.launcher import is_main_process
from ..core.tokenization import Aligner
from ..data.files import ReadOptions
from ..data.reading import Source, stream_documents
from ..devices import select_device
from ..embeddings.word_tokenizer import build_tokenizer
from ..metrics.spans import Scores
from ..tasks.loading import load_config
from ..tasks.registry import TASKS, get_task
from ..tasks.running import Runner
from ..tasks.sharding import predict_sharded, wait_for_processes
from .arguments import check_training_device
from .assembly import load_recipe_vectors
from .cards import Provenance, build_model_card, get_source_names
from .corpus import Corpus, partition_documents
from .default_start import apply_default_start
from .hub import HubTarget, prepare_hub_target
from .merging import merge_models
from .output import (
    CARD_FILE,
    MEMBERS_DIRECTORY,
    check_output_directory,
    check_resumed_output,
    claim_output,
    lock_run_output,
    remove_checkpoints,
)
from .recipe import Options, Recipe, TaskData
from .resuming import RunFingerprint, check_unfingerprinted_model
from .run import run_recipe
from .trained_model import TrainedModel
from .vocabulary import Vocabulary

logger = logging.getLogger("fofe_hf")
WRITER = "ensemble"
# The training and the dev documents of one member.
type Split = tuple[list[Document], list[Document]]


def train_ensemble(
    task: str,
    train: Source,
    dev: Source | None = None,
    *,
    output: str | Path,
    size: int = 5,
    folds: bool = False,
    combination: str = "average",
    read_options: Options | None = None,
    **options: object,
) -> TrainedModel:
    """Train `size` models, each from its own seed, and save them in `output` as one.

    Args:
        folds: hold out a different fold of the training data from each member.
        combination: "average" the members' probabilities, or "vote" on their results.
        options: as for `train`.
    """
    recipe = Recipe.from_options(output, options)
    directory = Path(output)
    _validate_ensemble(size, combination)
    if task in TASKS and not TASKS[task].supports_ensembles:
        raise InputError(f"{task} models do not form ensembles")
    check_training_device(recipe)
    with lock_run_output(directory):
        if is_main_process():
            has_progress = recipe.resume and (directory / MEMBERS_DIRECTORY).is_dir()
            check_output_directory(directory, recipe.overwrite or has_progress)
            if not recipe.overwrite:
                check_resumed_output(directory, WRITER)
        hub_target = prepare_hub_target(recipe)
        data = TaskData(task, train, dev, read_options=read_options or {})
        corpus = Corpus.from_task_data(data, recipe)
        corpus.diagnostics.log()
        # Finished members are not trained further, so the duration must not change either.
        duration = {name: recipe.arguments.get(name) for name in ("max_steps", "num_train_epochs")}
        fold_count = size if folds else None
        fingerprint = RunFingerprint.from_run([corpus], recipe, folds=fold_count, **duration)

        aligner = Aligner(build_tokenizer([]))
        if folds:
            splits = list(_split_into_folds(corpus, size, aligner, recipe.seed))
        else:
            corpus.hold_out_dev(aligner, recipe.seed)
            splits = [(corpus.train, corpus.dev)] * size
        members = [directory / MEMBERS_DIRECTORY / str(index + 1) for index in range(size)]
        if is_main_process():
            _prepare_members_directory(dict(zip(members, splits, strict=True)), recipe, fingerprint)
        wait_for_processes()
        _train_members(corpus, members, splits, recipe)

        provenance = Provenance.from_corpus(corpus, apply_default_start([corpus], recipe))
        provenance.settings["folds"] = folds
        if not corpus.dev:
            provenance.data_lines[1] = (
                f"Dev: {size} folds. The scores are the mean of each member's on its own fold."
            )
            provenance.scores = _average_fold_scores(members, splits, recipe.device)
        return _save_ensemble(members, corpus.dev, combination, provenance, recipe, hub_target)


def combine_models(
    models: Sequence[str | Path],
    dev: Source | None = None,
    *,
    output: str | Path,
    combination: str = "average",
    read_options: Options | None = None,
    **options: object,
) -> TrainedModel:
    """Save trained models of one task and the same labels as one. `dev` tunes its threshold."""
    recipe = Recipe.from_options(output, options)
    directory = Path(output)
    members = list(map(resolve_model, models))
    _validate_ensemble(len(members), combination)
    if any(Path(member).resolve() == directory.resolve() for member in members):
        raise InputError(f"{output} is one of the members; write the ensemble elsewhere")
    with lock_run_output(directory):
        if is_main_process():
            check_output_directory(directory, recipe.overwrite)
        task = get_task(load_config(members[0]))
        documents = []
        if task and dev is not None:
            dev_options = ReadOptions(**read_options or {}, annotation=task.annotation)
            documents = list(stream_documents(dev, dev_options, "validation"))
            task.check_documents(documents, dev_options.diagnostics)
            dev_options.diagnostics.log()
        provenance = Provenance(
            train_names=[],
            dev_names=get_source_names(dev),
            data_lines=["See the cards of its members."],
            settings={"models": ", ".join(get_source_names(members))},
            license=recipe.license,
            language=recipe.language,
        )
        hub_target = prepare_hub_target(recipe)
        return _save_ensemble(members, documents, combination, provenance, recipe, hub_target)


def _validate_ensemble(size: int, combination: str) -> None:
    if size < 2:
        raise InputError(f"an ensemble needs two models or more, not {size}")
    if combination not in COMBINATIONS:
        raise InputError(f"combination={combination!r}; expected one of {COMBINATIONS}")


def _split_into_folds(corpus: Corpus, count: int, aligner: Aligner, seed: int) -> Iterator[Split]:
    documents = corpus.train
    if len(documents) < 2 * count:
        documents = corpus.hooks.split_documents(documents, aligner)
    permutation = Random(seed).sample(range(len(documents)), len(documents))
    for fold in range(count):
        dev_indices = set(permutation[fold::count])
        train, _ = partition_documents(documents, dev_indices)
        train_labels = set(corpus.hooks.count_labels(train))
        for index in sorted(dev_indices):  # Every member must learn every label.
            labels = list(corpus.hooks.get_labels(documents[index]))
            if not train_labels.issuperset(labels):
                train_labels.update(labels)
                dev_indices.remove(index)
        if not dev_indices:
            raise InputError(f"{documents[0].location}: too little data for {count} folds")
        yield partition_documents(documents, dev_indices)


def _is_finished(member: Path) -> bool:
    return (member / CARD_FILE).exists()


def _prepare_members_directory(
    splits: dict[Path, Split], recipe: Recipe, fingerprint: RunFingerprint
) -> None:
    """Remove an earlier run's members or, when resuming, verify that they belong to this run."""
    members_directory = Path(recipe.output, MEMBERS_DIRECTORY)
    if not recipe.resume:
        for path in members_directory.glob("*"):
            if path.name.isdecimal():
                shutil.rmtree(path)
    elif not fingerprint.check_saved(members_directory):
        for member in filter(_is_finished, splits):
            train, _ = splits[member]
            check_unfingerprinted_model(member, train, recipe.settings)
    fingerprint.save_to(members_directory)
    claim_output(Path(recipe.output), WRITER)


def _train_members(
    corpus: Corpus, members: Sequence[Path], splits: Sequence[Split], recipe: Recipe
) -> None:
    if recipe.vectors and not all(map(_is_finished, members)):  # Loaded once for all members.
        vocabulary = Vocabulary([document.text for document in corpus.train], "words")
        recipe = replace(
            recipe, vectors=load_recipe_vectors(recipe, vocabulary.repeated_words) or ()
        )
    for index, (member, (train, dev)) in enumerate(zip(members, splits, strict=True)):
        if _is_finished(member):
            continue
        logger.info("Member %d of %d", index + 1, len(members))
        arguments = {**recipe.arguments, "seed": recipe.seed + index, "push_to_hub": False}
        member_recipe = replace(recipe, output=member, arguments=arguments)
        run_recipe([TaskData(corpus.task.name, train, dev)], member_recipe)
        if is_main_process():
            remove_checkpoints(member)


def _average_fold_scores(
    members: Sequence[Path], splits: Sequence[Split], device: str | None
) -> Scores:
    fold_scores = [
        Runner(member, device=device).evaluate(dev)[0]
        for member, (_, dev) in zip(members, splits, strict=True)
    ]
    return {
        name: fmean(scores[name] for scores in fold_scores)
        for name, value in fold_scores[0].items()
        if isinstance(value, float)
    }


def _save_ensemble(
    members: Sequence[str | Path],
    dev: list[Document],
    combination: str,
    provenance: Provenance,
    recipe: Recipe,
    hub_target: HubTarget | None,
) -> TrainedModel:
    """Merge `members`, tune and score the ensemble on `dev`, and save it."""
    task, model, tokenizer = merge_models(members, combination)
    model.to(select_device(recipe.device))
    fixed_fields = recipe.settings.keys() & task.tuned_fields
    for name in fixed_fields:
        setattr(model.config, name, recipe.settings[name])
    if dev:
        predictor = task.build_predictor(model, tokenizer)
        if not fixed_fields:
            predictor.tune_config(dev)
        predictions = predict_sharded(predictor.predict_for_scoring, dev)
        provenance.scores = predictor.compute_scores(predictions, dev)
    provenance.settings |= {"members": len(members), "combination": combination}
    build_card = partial(build_model_card, model.config, task, provenance)
    result = TrainedModel(model, tokenizer, provenance.scores, build_card)
    if is_main_process():
        result.save_run_output(Path(recipe.output), WRITER, hub_target)
    wait_for_processes()
    return result
