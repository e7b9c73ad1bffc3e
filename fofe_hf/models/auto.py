"""Selects the head for the Auto classes that serve several, installed and as remote code."""

import os
from copy import deepcopy
from typing import ClassVar

from transformers.utils import CONFIG_NAME

from ..compatibility import ModelFactory, find_checkpoint_file
from ..configuration_fofe import FOFEConfig
from ..heads.classification import OUTSIDE_TAG, has_entity_tags
from ..modeling_fofe import FOFEForTokenSpanClassification, FOFEModel, FOFEPreTrainedModel
from .classification import FOFEForTokenClassification
from .linking import FOFEForEntityLinking
from .multitask import HEAD_MODELS, FOFEForMultiTask
from .parsing import FOFEForDependencyParsing
from .pretraining import FOFEForPreTraining
from .pronouns import FOFEForPronounResolution
from .relations import FOFEForRelationExtraction

ModelClass = type[FOFEPreTrainedModel]


class _FOFEAutoModel(ModelFactory):
    """Selects the class that `config.architectures` names, or else the first."""

    config_class = FOFEConfig
    model_classes: ClassVar[tuple[ModelClass, ...]]

    @classmethod
    def find_saved_class(cls, config: FOFEConfig) -> ModelClass | None:
        return next(
            (entry for entry in cls.model_classes if entry.__name__ in config.architectures), None
        )

    @classmethod
    def select_model_class(cls, config: FOFEConfig) -> ModelClass:
        return cls.find_saved_class(config) or cls.model_classes[0]

    @classmethod
    def from_pretrained(
        cls, checkpoint: str | os.PathLike, *args: object, config: FOFEConfig, **kwargs: object
    ) -> FOFEPreTrainedModel:
        model_class = cls.select_model_class(config)
        return model_class.from_pretrained(checkpoint, *args, config=config, **kwargs)


class FOFEAutoModelForMultipleChoice(_FOFEAutoModel):
    model_classes = (FOFEForEntityLinking, FOFEForRelationExtraction, FOFEForPronounResolution)

    @classmethod
    def select_model_class(cls, config: FOFEConfig) -> ModelClass:
        if config.relation_labels and cls.find_saved_class(config) is None:
            return FOFEForRelationExtraction
        return super().select_model_class(config)


class FOFEAutoModelForPreTraining(_FOFEAutoModel):
    model_classes = (FOFEForPreTraining, FOFEForMultiTask)

    @classmethod
    def select_model_class(cls, config: FOFEConfig) -> ModelClass:
        return FOFEForMultiTask if config.tasks else FOFEForPreTraining


class FOFEAutoModelForTokenClassification(_FOFEAutoModel):
    """Selects the span model, the tagger or the parser; docs/transformers.md lists the rules."""

    model_classes = (
        FOFEForTokenSpanClassification,
        FOFEForTokenClassification,
        FOFEForDependencyParsing,
    )

    @classmethod
    def select_model_class(cls, config: FOFEConfig) -> ModelClass:
        # In a config that comes from no checkpoint, `architectures` is the caller's choice.
        requested_class = None if config.name_or_path else cls.find_saved_class(config)
        return requested_class or cls._select_by_labels(config)

    @classmethod
    def _select_by_labels(cls, config: FOFEConfig) -> ModelClass:
        if config.has_unnamed_labels and config.id2label[0].startswith("LABEL_"):
            return FOFEForTokenClassification
        if has_entity_tags(config.id2label):
            return FOFEForTokenClassification
        saved_class = cls.find_saved_class(config)
        if saved_class in (FOFEForTokenClassification, FOFEForDependencyParsing):
            return saved_class
        is_default_config = not config.architectures and config.id2label == FOFEConfig().id2label
        if config.id2label[0] == OUTSIDE_TAG or is_default_config:
            return FOFEForTokenSpanClassification
        return FOFEForTokenClassification

    @classmethod
    def from_pretrained(
        cls, checkpoint: str | os.PathLike, *args: object, config: FOFEConfig, **kwargs: object
    ) -> FOFEPreTrainedModel:
        config_path = find_checkpoint_file(checkpoint, CONFIG_NAME, **kwargs)
        saved_config = FOFEConfig.from_json_file(config_path) if config_path else config
        saved_class = cls.find_saved_class(saved_config)
        model_class = cls._select_by_labels(config)
        if config.id2label == saved_config.id2label:
            model_class = saved_class or model_class
            if config.has_unnamed_labels and model_class is not FOFEForTokenClassification:
                # `num_labels` happens to equal the number of the checkpoint's span labels.
                model_class = FOFEForTokenClassification
                config = deepcopy(config)
                config.set_labels(FOFEConfig(num_labels=config.num_labels).id2label)
        elif (
            model_class is saved_class is FOFEForTokenSpanClassification
            and config.num_labels != saved_config.num_labels
            and not kwargs.get("ignore_mismatched_sizes")
        ):
            # The span head cannot be loaded, so the caller expects a new head, as on BERT.
            model_class = FOFEForTokenClassification
        return model_class.from_pretrained(checkpoint, *args, config=config, **kwargs)


MODEL_CLASSES: dict[str, type] = {
    model_class.__name__: model_class
    for model_class in (
        *HEAD_MODELS.values(),
        FOFEModel,
        FOFEForMultiTask,
        FOFEAutoModelForMultipleChoice,
        FOFEAutoModelForPreTraining,
        FOFEAutoModelForTokenClassification,
    )
}
