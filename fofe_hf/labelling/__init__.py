"""Labels raw text for training, with a teacher model or a list of names."""

from .names import NameList
from .teacher import Teacher

__all__ = ["NameList", "Teacher"]
