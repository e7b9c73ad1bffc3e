"""Builds and edits knowledge bases."""

from ..linking.knowledge_base import KnowledgeBase
from .building import add_to_kb, build_kb, open_kb, remove_from_kb, update_kb
from .entries import SourceOptions

__all__ = [
    "KnowledgeBase",
    "SourceOptions",
    "add_to_kb",
    "build_kb",
    "open_kb",
    "remove_from_kb",
    "update_kb",
]
