"""The entry points that read any source as cleaned documents or as a `Dataset`."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..core.document import Document
from ..core.errors import InputError
from ..core.serialization import document_to_dict
from .cleaning import clean_document
from .files import ReadOptions, get_base_name
from .formats import READERS, detect_format, is_hub_name
from .labels import is_list
from .paths import InputFile, list_input_files
from .readers import arrow

if TYPE_CHECKING:
    from datasets import Dataset

# A path, glob or Hub name; a list of those; a `Dataset`; or an iterable of records or documents.
Source = str | os.PathLike | Iterable[object]


def _is_saved_dataset(source: str) -> bool:
    return any(Path(source, name).is_file() for name in ("dataset_info.json", "dataset_dict.json"))


def _read_file(file: InputFile, options: ReadOptions) -> Iterator[Document]:
    """Yield the documents of `file`, with its unique name in the ids that the reader generates."""
    input_format = detect_format(file.path, options)
    if input_format == "text" and file.is_in_directory and not options.by_line:
        options = replace(options, whole_files=True)
    is_single_document = input_format in ("brat", "webanno") or (
        input_format == "text" and options.whole_files
    )
    base_name = get_base_name(file.path)
    for document in READERS[input_format](file.path, options):
        if is_single_document:
            document.id = file.stem
        elif file.name != base_name and f"{document.id}:".startswith(f"{base_name}:"):
            document.id = file.name + str(document.id).removeprefix(base_name)
        yield document


def _read_paths(sources: Sequence[str], split: str, options: ReadOptions) -> Iterator[Document]:
    paths = [name for name in sources if not (_is_saved_dataset(name) or is_hub_name(name))]
    files = list_input_files(paths, options)
    for source in sources:
        if source in files:
            for file in files[source]:
                yield from _read_file(file, options)
        elif _is_saved_dataset(source):
            yield from arrow.read_saved(source, split, options)
        else:
            yield from arrow.read_hub(source, split, options)


def stream_documents(
    source: Source, options: ReadOptions, split: str = "train"
) -> Iterator[Document]:
    """Yield the cleaned documents of `source` lazily.

    Args:
        split: the split to read from a data set that has several, unless `source` names one.
    """
    items = [source] if isinstance(source, str | os.PathLike) else source
    if isinstance(items, dict):
        raise InputError(f"pass one split of the data set, as in data[{next(iter(items), '')!r}]")
    if is_list(items, str | os.PathLike):
        documents = _read_paths(list(map(os.fspath, items)), split, options)
    else:
        documents = arrow.read_dataset_rows(items, "data set", options)
    return (clean_document(document, options) for document in documents)


def read_documents(source: Source, split: str = "train", **options: Any) -> list[Document]:
    """Return the documents of `source`, and log everything that was changed or skipped.

    Args:
        options: the fields of `ReadOptions`, such as `encoding` and `text_field`.
    """
    read_options = ReadOptions(**options)
    documents = list(stream_documents(source, read_options, split))
    read_options.diagnostics.log()
    return documents


def read_dataset(source: Source, split: str = "train", **options: object) -> Dataset:
    """Return `source` as a `Dataset` with the columns `id`, `text`, `entities` and `unlabelled`.

    With `annotation="tags"` they are `id`, `tokens` and `tags`; with "label", `id`, `text` and
    `label`; with "relations", "question" or "trees", those that `fofe predict` writes.
    """
    from datasets import Dataset, Features, List, Value

    documents = read_documents(source, split, **options)
    annotation = options.get("annotation", "mentions")
    if annotation in ("relations", "question", "trees"):
        return Dataset.from_list(
            [document_to_dict(document) | {"id": str(document.id)} for document in documents]
        )
    columns: dict[str, Sequence[object]] = {"id": [str(document.id) for document in documents]}
    if annotation == "tags":
        columns["tokens"] = [
            [document.text[start:end] for start, end in document.words or ()]
            for document in documents
        ]
        return Dataset.from_dict(columns | {"tags": [document.tags for document in documents]})
    columns["text"] = [document.text for document in documents]
    if annotation == "label":
        return Dataset.from_dict(columns | {"label": [document.label for document in documents]})
    string = Value("string")
    span = {"start": Value("int64"), "end": Value("int64")}
    entity = span | {"label": string, "kb_id": string}
    mentions = [mention for document in documents for mention in document.mentions]
    for name, feature in [("nil_cluster", string), ("candidates", List(string))]:
        if any(getattr(mention, name) is not None for mention in mentions):
            entity[name] = feature
    columns["entities"] = [
        [{name: getattr(mention, name) for name in entity} for mention in document.mentions]
        for document in documents
    ]
    columns["unlabelled"] = [
        [{"start": start, "end": end} for start, end in document.unlabelled]
        for document in documents
    ]
    features = Features(id=string, text=string, entities=List(entity), unlabelled=List(span))
    return Dataset.from_dict(columns, features)
