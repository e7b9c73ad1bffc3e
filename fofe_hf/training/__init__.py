"""Training runs on `transformers.Trainer`."""

from .ensemble import combine_models, train_ensemble
from .optimizer import MuonAdamW
from .recipe import Recipe, TaskData
from .run import train, train_tasks
from .trained_model import TrainedModel

__all__ = [
    "MuonAdamW",
    "Recipe",
    "TaskData",
    "TrainedModel",
    "combine_models",
    "train",
    "train_ensemble",
    "train_tasks",
]
