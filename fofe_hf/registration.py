"""Registers FOFE models with the Auto classes and `pipeline`, and changes nothing for others."""

import os
from typing import ClassVar

import transformers
from transformers import (
    AutoConfig,
    Pipeline,
    PreTrainedModel,
    TextClassificationPipeline,
    TokenClassificationPipeline,
)
from transformers.pipelines import PIPELINE_REGISTRY
from transformers.utils import CONFIG_NAME

from .compatibility import find_checkpoint_file, replace_pipeline_class
from .configuration_fofe import FOFEConfig
from .modeling_fofe import AUTO_MODEL_NAMES
from .models.auto import MODEL_CLASSES
from .models.linking import FOFEForEntityLinking
from .models.multitask import HEAD_MODELS
from .pipelines.linking import FOFELinkingPipeline
from .pipelines.registry import PIPELINE_CLASSES


class _PipelineDispatch:
    """Replaces a stock task's class: creates a FOFE model's own pipeline, or else the stock one."""

    task_name: ClassVar[str]
    stock_class: ClassVar[type[Pipeline]]

    def __new__(cls, model: PreTrainedModel, **kwargs: object) -> Pipeline:
        is_fofe = model.config.model_type == FOFEConfig.model_type
        pipelines = model.get_pipelines() if is_fofe else {}
        if not pipelines:
            return cls.stock_class(model=model, **kwargs)
        if cls.task_name not in pipelines:
            raise ValueError(f"this model's pipeline is {max(pipelines)!r}, not {cls.task_name!r}")
        return PIPELINE_CLASSES[pipelines[cls.task_name]](model=model, **kwargs)


class _TokenClassificationDispatch(_PipelineDispatch, TokenClassificationPipeline):
    task_name = "token-classification"
    stock_class = TokenClassificationPipeline


class _TextClassificationDispatch(_PipelineDispatch, TextClassificationPipeline):
    task_name = "text-classification"
    stock_class = TextClassificationPipeline


class _AutoModelForLinking:
    """Loads a trained linker as one, and any other checkpoint as a span model."""

    @classmethod
    def from_pretrained(cls, checkpoint: str | os.PathLike, **kwargs: object) -> PreTrainedModel:
        config_path = find_checkpoint_file(checkpoint, CONFIG_NAME, **kwargs)
        architectures = FOFEConfig.from_json_file(config_path).architectures if config_path else ()
        if FOFEForEntityLinking.__name__ in architectures:
            return transformers.AutoModelForMultipleChoice.from_pretrained(checkpoint, **kwargs)
        return transformers.AutoModelForTokenClassification.from_pretrained(checkpoint, **kwargs)


def register() -> None:
    """Register the config, the models and the pipelines."""
    AutoConfig.register(FOFEConfig.model_type, FOFEConfig, exist_ok=True)
    for auto_class_name, model_name in AUTO_MODEL_NAMES.items():
        auto_class = getattr(transformers, auto_class_name)
        auto_class.register(FOFEConfig, MODEL_CLASSES[model_name], exist_ok=True)
    stock_tasks = {"ner", "sentiment-analysis"}
    for dispatch_class in (_TokenClassificationDispatch, _TextClassificationDispatch):
        replace_pipeline_class(dispatch_class.task_name, dispatch_class)
        stock_tasks.add(dispatch_class.task_name)
    PIPELINE_REGISTRY.register_pipeline(
        "entity-linking", FOFELinkingPipeline, pt_model=_AutoModelForLinking, type="text"
    )
    for model_class in HEAD_MODELS.values():
        for task in model_class.pipelines.keys() - stock_tasks - {"entity-linking"}:
            PIPELINE_REGISTRY.register_pipeline(
                task,
                PIPELINE_CLASSES[model_class.pipelines[task]],
                pt_model=getattr(transformers, model_class.auto_class_name),
                type="text",
            )
