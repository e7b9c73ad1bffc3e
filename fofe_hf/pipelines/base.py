"""The base class of the pipelines: input handling, option checks and batching."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any, ClassVar

from transformers import Pipeline

from ..compatibility import TokenizerOnlyMixin, get_default_parameters
from ..core.batching import GROUP_SIZE, TEXT_OVERHEAD, group_by_size
from ..core.document import Document
from ..inference.backend_selection import AutoBackend

Options = dict[str, Any]
# Options of the stock pipelines that have no effect here: results are whole, no text is truncated,
# and batches are sized by their tokens.
IGNORED_OPTIONS = ("aggregation_strategy", "stride", "batch_size", "num_workers")


class FOFEPipeline(TokenizerOnlyMixin, Pipeline):
    """Maps one input to one result, a collection to a list, and an iterator to a lazy iterator.

    A subclass converts an input to a `Document` in `preprocess`, runs its predictor on a group of
    documents in `_forward`, and converts a predicted document to a result in `postprocess`.

    Args:
        dtype: "float32" turns off int8 and bfloat16, which a CPU uses by default.
        backend: "onnx" or "torch", for this pipeline alone; by default `model.backend`.
    """

    # The names of the options that each step takes.
    preprocess_options: ClassVar[tuple[str, ...]] = ("is_split_into_words", "delimiter")
    forward_options: ClassVar[tuple[str, ...]] = ()
    postprocess_options: ClassVar[tuple[str, ...]] = ()
    single_input_types: ClassVar[tuple[type, ...]] = (str,)
    # The `fofe train` task whose models the pipeline runs.
    training_task: ClassVar[str]

    def __init__(self, *args: object, backend: str | None = None, **kwargs: object) -> None:
        super().__init__(*args, **kwargs)
        if not self._is_supported_model():
            raise ValueError(
                f"a {type(self.model).__name__} cannot serve this pipeline; "
                f"train a model with fofe train {self.training_task}"
            )
        self.model.eval()
        use_reduced_precision = kwargs.get("dtype") in (None, "auto")
        self.backend = AutoBackend(
            self.model, self.tokenizer, backend, use_reduced_precision, use_disk_cache=True
        )

    def _is_supported_model(self) -> bool:
        return type(self).__name__ in self.model.pipelines.values()

    def save_pretrained(self, save_directory: str | os.PathLike[str], **kwargs: object) -> None:
        """Save the tokenizer and the model, which copies the pipelines' code with its own."""
        self.model.save_pretrained(save_directory, **kwargs)
        self.tokenizer.save_pretrained(save_directory, **kwargs)

    def _sanitize_parameters(self, **options: object) -> tuple[Options, ...]:
        steps = self.preprocess_options, self.forward_options, self.postprocess_options
        known = [name for names in steps for name in names]
        if unknown := options.keys() - {*known, *IGNORED_OPTIONS}:
            raise TypeError(
                f"{type(self).__name__} has no option {min(unknown)!r}; "
                f"its options are {', '.join(known)}"
            )
        options = {name: value for name, value in options.items() if value is not None}
        self._validate_options(options)
        return tuple({name: options[name] for name in names if name in options} for names in steps)

    def _validate_options(self, options: Options) -> None:
        """Raise `ValueError` for a value that is out of range."""

    def __call__(self, inputs: Any, **options: object) -> Any:
        defaults = get_default_parameters(self)
        preprocess_options, forward_options, postprocess_options = (
            map(dict.__or__, defaults, self._sanitize_parameters(**options))
            if options
            else defaults
        )
        is_single = isinstance(inputs, self.single_input_types)
        if not is_single:
            _validate_collection(inputs)
            # As in the stock pipeline, one list of words is a batch of one text.
            is_list = isinstance(inputs, list | tuple) and len(inputs) > 0
            if (
                is_list
                and preprocess_options.get("is_split_into_words")
                and isinstance(inputs[0], str)
            ):
                inputs = [inputs]
        documents = self._iter_documents(inputs, is_single, preprocess_options)
        groups = group_by_size(documents, lambda item: len(item.text) + TEXT_OVERHEAD, GROUP_SIZE)
        results = (
            self.postprocess(document, **postprocess_options)
            for group in groups
            for document in self._forward(group, **forward_options)
        )
        if is_single:
            return next(results)
        return results if isinstance(inputs, Iterator) else list(results)

    def _iter_documents(self, inputs: Any, is_single: bool, options: Options) -> Iterator[Document]:
        return (self.preprocess(item, **options) for item in ([inputs] if is_single else inputs))

    def preprocess(
        self, text: str | Sequence[str], is_split_into_words: bool = False, delimiter: str = " "
    ) -> Document:
        if isinstance(text, str):
            return Document("", text)
        if is_split_into_words:
            return Document("", delimiter.join(text))
        hint = "; for lists of words, pass is_split_into_words=True" if type(text) is list else ""
        raise TypeError(f"expected a string, not {type(text).__name__}{hint}")


def compute_word_spans(words: Sequence[str], delimiter: str) -> list[tuple[int, int]]:
    """Return the start and end offset of each word in `delimiter.join(words)`."""
    starts = accumulate((len(word) + len(delimiter) for word in words), initial=0)
    return [(start, start + len(word)) for word, start in zip(words, starts, strict=False)]


def _validate_collection(inputs: object) -> None:
    """Raise `TypeError` unless iterating over `inputs` yields its items."""
    name = type(inputs).__name__
    if isinstance(inputs, Mapping) or hasattr(inputs, "columns"):
        raise TypeError(
            f"expected a string or several strings, not {name}; pass one of its columns"
        )
    if not (isinstance(inputs, Iterable) or hasattr(inputs, "__getitem__")):
        raise TypeError(f"expected a string or several strings, not {name}")
