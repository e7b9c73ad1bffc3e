"""Documents, and their readers, writers, collators and `datasets` features."""

from typing import TYPE_CHECKING

from ..core.document import Document, Mention
from ..core.errors import InputError
from ..core.relations import Relation
from ..lazy_import import create_lazy_getattr
from .reading import read_dataset, read_documents
from .writers.html import display

if TYPE_CHECKING:
    from ..collators.links import LinkCollator
    from ..collators.spans import SpanCollator
    from ..collators.structures import PronounCollator, RelationCollator, TreeCollator
    from .schemas import (
        ENTITIES_FEATURE,
        LINKED_ENTITIES_FEATURE,
        RANKED_ENTITIES_FEATURE,
        RELATIONS_FEATURE,
    )

__all__ = [
    "ENTITIES_FEATURE",
    "LINKED_ENTITIES_FEATURE",
    "RANKED_ENTITIES_FEATURE",
    "RELATIONS_FEATURE",
    "Document",
    "InputError",
    "LinkCollator",
    "Mention",
    "PronounCollator",
    "Relation",
    "RelationCollator",
    "SpanCollator",
    "TreeCollator",
    "display",
    "read_dataset",
    "read_documents",
]

# Imported lazily: the collators import torch, and the features import `datasets`.
__getattr__ = create_lazy_getattr(
    __name__,
    {
        ".collators.links": ["LinkCollator"],
        ".collators.spans": ["SpanCollator"],
        ".collators.structures": ["PronounCollator", "RelationCollator", "TreeCollator"],
        ".data.schemas": [name for name in __all__ if name.endswith("_FEATURE")],
    },
)
