"""The call interface that `EntityTagger` and an export's `Tagger` share."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Protocol, overload

from ..core.batching import GROUP_SIZE, TEXT_OVERHEAD, group_by_size
from ..core.constants import JsonObject
from .predictors.spans import DecodingOptions


class EntityFinder(Protocol):
    """A predictor that returns dictionaries."""

    def find_entities(
        self, texts: Sequence[str], options: DecodingOptions
    ) -> list[list[JsonObject]]: ...


def _require_string(text: object) -> str:
    if not isinstance(text, str):
        raise TypeError(f"expected a string, not {type(text).__name__}")
    return text


class TextTagger:
    """Maps a text to its entities, and several texts to a list of those, as the pipeline does."""

    def __init__(self, predictor: EntityFinder) -> None:
        self.predictor = predictor

    @overload
    def __call__(  # type: ignore[overload-overlap]
        self,
        texts: str,
        threshold: float | None = None,
        *,
        decoding: str | None = None,
        nested: bool | None = None,
        ignore_labels: Collection[str] = (),
    ) -> list[JsonObject]: ...

    @overload
    def __call__(
        self,
        texts: Iterable[str],
        threshold: float | None = None,
        *,
        decoding: str | None = None,
        nested: bool | None = None,
        ignore_labels: Collection[str] = (),
    ) -> list[list[JsonObject]]: ...

    def __call__(
        self,
        texts: str | Iterable[str],
        threshold: float | None = None,
        *,
        decoding: str | None = None,
        nested: bool | None = None,
        ignore_labels: Collection[str] = (),
    ) -> list[JsonObject] | list[list[JsonObject]]:
        """Return entities with `entity_group`, `word`, `start`, `end` and `score`.

        Args:
            threshold, decoding, nested: override the checkpoint's values.
            ignore_labels: labels to omit.
        """
        options = DecodingOptions(threshold, decoding, nested, ignore_labels)
        if isinstance(texts, str):
            return self.predictor.find_entities([texts], options)[0]
        if isinstance(texts, Mapping) or hasattr(texts, "columns"):
            raise TypeError(
                f"expected a string or several strings, not {type(texts).__name__}; "
                "pass one of its columns"
            )
        strings = map(_require_string, texts)
        groups = group_by_size(strings, lambda text: len(text) + TEXT_OVERHEAD, GROUP_SIZE)
        return [
            entities
            for group in groups
            for entities in self.predictor.find_entities(group, options)
        ]
