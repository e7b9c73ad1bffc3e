"""Every use of a private or undocumented API of torch and transformers.

tests/test_compatibility.py tests each of them, so that a new release of either library fails there
first. The underscored hooks that subclasses are meant to define (`_init_weights`,
`_tied_weights_keys`, `_forward` and the like) stay in their classes.
"""

import os
from collections.abc import Hashable
from functools import cache
from typing import TYPE_CHECKING, cast
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn
from torch.optim.optimizer import Optimizer, register_optimizer_step_post_hook
from transformers.models.auto import modeling_auto
from transformers.utils import cached_file

if TYPE_CHECKING:
    from transformers import Pipeline, PreTrainedModel, TrainingArguments

    from .configuration_fofe import FOFEConfig

HAS_ONEDNN_LINEAR = hasattr(torch.ops.mkldnn, "_linear_pointwise")
_HUB_OPTIONS = (
    "cache_dir",
    "force_download",
    "local_files_only",
    "proxies",
    "revision",
    "subfolder",
    "token",
)


def compute_onednn_linear(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Return `functional.linear` of float32 CPU tensors, computed by oneDNN, without gradients."""
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")


class _WeightTracker:
    """The dictionaries that hold a model's submodules and tensors, which are slow to collect."""

    def __init__(self, model: nn.Module) -> None:
        self.revision = 0
        self.collect_dictionaries(model)

    def collect_dictionaries(self, model: nn.Module) -> None:
        modules = list(model.modules())
        self.module_dicts = [module._modules for module in modules if module._modules]
        self.tensor_dicts = [
            tensors
            for module in modules
            for tensors in (module._parameters, module._buffers)
            if tensors
        ]
        self.submodules = self.get_submodules()
        self.revision += 1

    def get_submodules(self) -> list[nn.Module | None]:
        return [module for modules in self.module_dicts for module in modules.values()]

    def get_tensors(self) -> list[Tensor]:
        return [
            tensor
            for tensors in self.tensor_dicts
            for tensor in tensors.values()
            if tensor is not None
        ]


_weight_trackers: WeakKeyDictionary[nn.Module, _WeightTracker] = WeakKeyDictionary()


def _record_optimizer_step(optimizer: Optimizer, *_: object) -> None:
    """Fused optimizers update parameters without incrementing their version counters."""
    updated_ids = {id(weight) for group in optimizer.param_groups for weight in group["params"]}
    for tracker in list(_weight_trackers.values()):
        if not updated_ids.isdisjoint(map(id, tracker.get_tensors())):
            tracker.revision += 1


@cache
def _register_step_hook() -> None:
    register_optimizer_step_post_hook(_record_optimizer_step)


def get_weights_cache_key(model: nn.Module) -> Hashable:
    """Return a key that changes when a weight is trained, loaded, moved, cast or replaced.

    As in autograd, an in-place write through `tensor.data` outside an optimizer is not detected.
    """
    if (tracker := _weight_trackers.get(model)) is None:
        _register_step_hook()
        tracker = _weight_trackers[model] = _WeightTracker(model)
    elif tracker.submodules != tracker.get_submodules():
        tracker.collect_dictionaries(model)
    versions = [
        (tensor.data_ptr(), tensor.is_inference() or tensor._version)
        for tensor in tracker.get_tensors()
    ]
    return tracker.revision, *versions


def disable_fused_unscaling(optimizer: Optimizer) -> None:
    """Make `GradScaler` unscale float16 gradients before `step`, even for a fused optimizer."""
    vars(optimizer)["_step_supports_amp_scaling"] = False


class ConstantBuffersMixin:
    """Keeps `DistributedDataParallel` from broadcasting the module's buffers at every step."""

    @property
    def _ddp_params_and_buffers_to_ignore(self) -> list[str]:
        return [name for name, _ in cast(nn.Module, self).named_buffers()]


def select_hub_options(options: dict[str, object]) -> dict[str, object]:
    """Return the keyword arguments of `from_pretrained` that locate a checkpoint's files."""
    return {name: options[name] for name in _HUB_OPTIONS if name in options}


def find_checkpoint_file(
    checkpoint: str | os.PathLike, file_name: str, **options: object
) -> str | None:
    """Return the local path of a checkpoint's file, downloading it if needed; None if absent.

    Args:
        checkpoint: a directory or a Hub id.
        options: keyword arguments of `from_pretrained`; only those of the Hub are used.
    """
    hub_options = select_hub_options(options)
    return cached_file(
        checkpoint, file_name, _raise_exceptions_for_missing_entries=False, **hub_options
    )


def limit_to_one_gpu(arguments: "TrainingArguments") -> None:
    """Keep `Trainer` from wrapping the model in `DataParallel` when several GPUs are visible."""
    arguments._n_gpu = min(arguments.n_gpu, 1)


def allow_in_stock_pipeline(mapping_name: str, model_class: type[nn.Module]) -> None:
    """Add a class to a table of `modeling_auto`; stock pipelines log an error for other classes."""
    getattr(modeling_auto, mapping_name)["fofe"] = model_class.__name__


def replace_pipeline_class(task: str, pipeline_class: type) -> None:
    """Make `pipeline(task)` instantiate `pipeline_class`, and keep the task's default model."""
    from transformers.pipelines import PIPELINE_REGISTRY

    PIPELINE_REGISTRY.supported_tasks[task]["impl"] = pipeline_class


class TokenizerOnlyMixin:
    """Makes `pipeline()` load a tokenizer and no other processor. List it before `Pipeline`."""

    _load_tokenizer = True
    _load_processor = False
    _load_image_processor = False
    _load_video_processor = False
    _load_feature_extractor = False


def get_default_parameters(pipeline: "Pipeline") -> tuple[dict[str, object], ...]:
    """Return the preprocess, forward and postprocess parameters given to the constructor."""
    return pipeline._preprocess_params, pipeline._forward_params, pipeline._postprocess_params


class ModelFactory:
    """The base of a class that an Auto class calls like a model class, to select a real one."""

    @classmethod
    def select_model_class(cls, config: "FOFEConfig") -> type["PreTrainedModel"]:
        raise NotImplementedError

    @classmethod
    def _from_config(cls, config: "FOFEConfig", **kwargs: object) -> "PreTrainedModel":
        return cls.select_model_class(config)._from_config(config, **kwargs)

    @classmethod
    def register_for_auto_class(cls, auto_class: object) -> None:
        """Do nothing: every model writes its own `auto_map` and code when it is saved."""
