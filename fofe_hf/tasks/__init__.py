"""The tasks that can be trained, run and scored."""

from .registry import TASKS
from .running import Runner, predict_dataset

__all__ = ["TASKS", "Runner", "predict_dataset"]
