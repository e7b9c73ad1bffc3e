"""Builds the model that a recipe describes, for the corpora of a run."""

import logging
from collections.abc import Sequence
from pathlib import Path

from torch import Tensor
from transformers import PreTrainedTokenizerBase

from ..configuration_fofe import PRESETS, FieldRole, FOFEConfig
from ..core.errors import InputError
from ..core.tokenization import Aligner
from ..embeddings.sources import load_vectors
from ..embeddings.vectors import WordVectors, get_table_sizes
from ..modeling_fofe import FOFEHeadModel, FOFEModel, FOFEPreTrainedModel
from ..models.multitask import FOFEForMultiTask
from ..tasks.loading import load_config, load_tokenizer
from ..tasks.registry import get_task
from .corpus import Corpus
from .default_start import apply_default_start, match_labels
from .head_weights import copy_head, replace_labels
from .recipe import Recipe
from .trainer import get_task_model
from .vocabulary import TokenizerSource, TokenVocabulary, Vocabulary


class ModelBuilder:
    """Infers the configs and holds out dev data on construction; `build_model` does the slow part.

    Attributes:
        recipe: the input recipe, with a bundled model as `init` or `vectors` where one applies.
        initial_models: the models that `init` holds, by corpus name.
        reused_models: those of `initial_models` whose heads continue training.
        head_settings: the config fields that follow from the data, by corpus name.
    """

    def __init__(self, corpora: Sequence[Corpus], main_corpus: Corpus, recipe: Recipe) -> None:
        is_init_explicit = bool(recipe.init)
        recipe = apply_default_start(corpora, recipe)
        self.corpora = corpora
        self.recipe = recipe
        self.encoder: FOFEModel | None = None
        self.initial_models: dict[str, FOFEHeadModel] = {}
        self.reused_models: dict[str, FOFEHeadModel] = {}
        self.head_settings: dict[str, dict[str, object]] = {}

        preset = recipe.preset or "default"
        # In a multi-task run, even a language model uses the word-level encoder.
        if len(corpora) == 1 and not recipe.init_model:
            preset = main_corpus.hooks.presets.get(preset, preset)
        self.base_config = FOFEConfig.from_preset(preset)
        tokenizer: TokenizerSource = recipe.tokenizer
        if recipe.init_model:
            self._load_initial_models(recipe.init_model, main_corpus)
            tokenizer = load_tokenizer(recipe.init_model)
        is_plain_lm = len(corpora) == 1 and main_corpus.task.name == "lm" and not recipe.vectors
        if self.base_config.token_table and not is_plain_lm:
            raise InputError("a model with token_table=True takes no vectors or other tasks")
        if not is_init_explicit and self.reused_models:
            self._restrict_to_data_labels(main_corpus)

        self.vocabulary = self._build_vocabulary(tokenizer)
        if recipe.preset in (None, "default"):
            defaults: dict[str, object] = {"dropout": self.vocabulary.get_default_dropout()}
            if not recipe.init_model:
                defaults |= self.vocabulary.get_default_settings(bool(recipe.vectors))
            self.base_config = self.base_config.copy_with(**defaults | PRESETS[preset])
        self.aligner = Aligner(self.vocabulary.build_tokenizer())
        for corpus in corpora:
            self._run_data_hooks(corpus, tokenizer, {**PRESETS[preset], **recipe.settings})
        if any(corpus.data.dev is None for corpus in corpora):  # Drops the held-out words.
            self.vocabulary = self._build_vocabulary(tokenizer)

    def _load_initial_models(self, init: str | Path, main_corpus: Corpus) -> None:
        config = load_config(init)
        if not (config.word_hidden_size or config.learned_word_size):
            raise InputError(f"{init} holds word vectors only; pass it as --vectors")
        if config.members:
            logging.getLogger("fofe_hf").warning("Starting from the first member of %s", init)
        if config.tasks:
            model = FOFEForMultiTask.from_pretrained(init)
            self.initial_models = {name: model.export_task(name) for name in config.tasks}
        elif task := get_task(config):
            model = task.model_class.from_pretrained(init)
            self.initial_models = {main_corpus.name: model}
        else:
            model = FOFEModel.from_pretrained(init)
        self.encoder = model.base_model
        for corpus in () if self.recipe.drop_old_labels else self.corpora:
            initial_model = self.initial_models.get(corpus.name)
            # Span models, linkers and relation models share one `head_name`.
            head_name = corpus.task.model_class.head_name
            if initial_model and initial_model.head_name == head_name and corpus.hooks.reuses_head:
                self.reused_models[corpus.name] = initial_model
        head_fields = FOFEConfig.get_field_names(FieldRole.HEAD_SPECIFIC)
        head_defaults = {name: getattr(self.base_config, name) for name in head_fields}
        self.base_config = config.copy_with(**head_defaults)

    def _restrict_to_data_labels(self, corpus: Corpus) -> None:
        """Give the bundled model the labels of the data, or drop its head if none matches."""
        model = self.reused_models.pop(corpus.name)
        labels = sorted(corpus.hooks.count_labels(corpus.train))
        if matches := match_labels(labels, model.config.label2id):
            replace_labels(model, labels, matches)
            self.reused_models[corpus.name] = model

    def _build_vocabulary(self, tokenizer: TokenizerSource) -> Vocabulary | TokenVocabulary:
        texts = [document.text for corpus in self.corpora for document in corpus.train]
        if self.base_config.token_table:
            return TokenVocabulary(texts, tokenizer, self.recipe.settings.get("vocab_size"))
        return Vocabulary(texts, tokenizer)

    def _run_data_hooks(
        self, corpus: Corpus, tokenizer: TokenizerSource, overrides: dict[str, object]
    ) -> None:
        """Run steps 1 to 3 of `TrainingHooks`, and hold out the dev data."""
        hooks = corpus.hooks
        reused_model = self.reused_models.get(corpus.name)
        initial_config = reused_model.config if reused_model else None
        inferred = hooks.infer_config(corpus.train, self.aligner, initial_config)
        settings = {name: overrides.get(name, value) for name, value in inferred.items()}
        corpus.hold_out_dev(self.aligner, self.recipe.seed)
        settings |= hooks.collect_statistics(corpus.train, self.initial_models.get(corpus.name))
        self.head_settings[corpus.name] = settings
        if reused_model:
            corpus.train = hooks.preserve_old_labels(
                corpus.train, reused_model, tokenizer, corpus.diagnostics
            )

    def get_task_config(self, corpus: Corpus) -> FOFEConfig:
        """Return the config of one task, without the sizes of its tables."""
        settings = {**self.recipe.settings, **self.head_settings[corpus.name]}
        return self.base_config.copy_with(**settings)

    def _build_encoder_state(self) -> tuple[dict[str, Tensor], PreTrainedTokenizerBase]:
        vocabulary = self.vocabulary
        if isinstance(vocabulary, TokenVocabulary):
            return (self.encoder.state_dict() if self.encoder else {}), vocabulary.build_tokenizer()
        if self.encoder:
            tokenizer = vocabulary.build_tokenizer()
            return vocabulary.extend_encoder_state(tokenizer, self.encoder), tokenizer
        vectors = load_recipe_vectors(self.recipe, vocabulary.repeated_words)
        tokenizer = vocabulary.build_tokenizer(vectors.words if vectors else ())
        return vocabulary.build_tables(tokenizer, vectors), tokenizer

    def build_model(self) -> tuple[FOFEPreTrainedModel, PreTrainedTokenizerBase]:
        """Return the model to train and its tokenizer."""
        state, tokenizer = self._build_encoder_state()
        has_token_table = self.base_config.token_table
        sizes = {"vocab_size": len(tokenizer)} if has_token_table else get_table_sizes(state)
        sizes["pad_token_id"] = tokenizer.pad_token_id
        model: FOFEPreTrainedModel
        if len(self.corpora) == 1:
            [corpus] = self.corpora
            model = corpus.task.model_class(self.get_task_config(corpus).copy_with(**sizes))
        else:
            tasks = {
                corpus.name: self.head_settings[corpus.name]
                | {"architectures": [corpus.task.model_class.__name__]}
                for corpus in self.corpora
            }
            settings = {**self.recipe.settings, **sizes}
            model = FOFEForMultiTask(self.base_config.copy_with(**settings, tasks=tasks))
        try:
            model.fofe.load_state_dict(state, strict=self.encoder is not None)
        except RuntimeError:
            raise InputError("the settings change the shape of the encoder of --init") from None
        for name, reused_model in self.reused_models.items():
            copy_head(reused_model.head, get_task_model(model, name).head)
        return model, tokenizer


def load_recipe_vectors(recipe: Recipe, training_words: Sequence[str]) -> WordVectors | None:
    """Return the merged vectors of `recipe.vectors`, or None if it names none."""
    if isinstance(recipe.vectors, WordVectors):
        return recipe.vectors
    if not recipe.vectors:
        return None
    return load_vectors(recipe.vectors, dict.fromkeys(training_words), device=recipe.device)
