"""Arrow-based sources: `Dataset` objects, saved data sets, Parquet files and Hub data sets."""

from collections.abc import Iterable, Iterator, Mapping
from io import BytesIO
from pathlib import Path

from ...core.document import Document
from ...core.errors import InputError
from ..files import ReadOptions, get_base_name, is_pipe, open_binary, strip_compression_suffix
from ..records import SourceRecord, read_records

PARQUET_BATCH_SIZE = 256


def _collect_class_names(features: Mapping[str, object], prefix: str = "") -> dict[str, list[str]]:
    """Return the names of each `ClassLabel` field, such as "ner_tags" or "entities.label"."""
    class_names: dict[str, list[str]] = {}
    for name, feature in features.items():
        while hasattr(feature, "feature"):
            feature = feature.feature
        if isinstance(feature, dict):
            class_names |= _collect_class_names(feature, f"{prefix}{name}.")
        elif hasattr(feature, "names"):
            class_names[prefix + name] = feature.names
    return class_names


def read_dataset_rows(
    rows: Iterable[object], name: str, options: ReadOptions
) -> Iterator[Document]:
    """Read a `Dataset`, a `DataFrame`, or any iterable of records or documents."""
    class_names = {}
    if hasattr(rows, "iterrows") and hasattr(rows, "to_dict"):
        rows = rows.to_dict("records")  # Iterating over a `DataFrame` gives its column names.
    elif features := getattr(rows, "features", None):
        class_names = _collect_class_names(features)
    records = (SourceRecord(row, f"{name}, row {index}", index) for index, row in enumerate(rows))
    return read_records(records, options, class_names)


def read_parquet(path: Path, options: ReadOptions) -> Iterator[Document]:
    """Read a Parquet file in batches, without copying it to the `datasets` cache."""
    import pyarrow
    from datasets import Features
    from pyarrow import parquet

    source: Path | BytesIO = path
    if is_pipe(path) or strip_compression_suffix(path) != path:  # Parquet needs random access.
        with open_binary(path) as stream:
            source = BytesIO(stream.read())
    base_name = get_base_name(path)
    try:
        with parquet.ParquetFile(source) as file:
            class_names = _collect_class_names(Features.from_arrow_schema(file.schema_arrow))
            rows = (
                row for batch in file.iter_batches(PARQUET_BATCH_SIZE) for row in batch.to_pylist()
            )
            records = (
                SourceRecord(row, f"{path}, row {row_number}", f"{base_name}:{row_number}")
                for row_number, row in enumerate(rows, 1)
            )
            yield from read_records(records, options, class_names)
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{path}: {error}") from None


def _select_split[Split](splits: Mapping[str, Split], split: str, name: str) -> Split:
    for alias in ("validation", "dev", "valid") if split == "validation" else (split,):
        if alias in splits:
            return splits[alias]
    raise InputError(f"{name} has no split {split!r}, only {', '.join(splits)}")


def read_saved(directory: str, split: str, options: ReadOptions) -> Iterator[Document]:
    """Read a directory that `save_to_disk` wrote."""
    from datasets import load_from_disk

    data = load_from_disk(directory)
    rows = _select_split(data, split, directory) if isinstance(data, dict) else data
    return read_dataset_rows(rows, directory, options)


def read_hub(name: str, split: str, options: ReadOptions) -> Iterator[Document]:
    """Read `owner/name`, `owner/name:split` or `owner/name:config:split`."""
    from datasets import load_dataset

    repository, *qualifiers = name.split(":")
    try:
        splits = load_dataset(repository, *qualifiers[:-1])
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(f"{name} is neither a file nor a loadable data set: {error}") from None
    rows = _select_split(splits, qualifiers[-1] if qualifiers else split, name)
    return read_dataset_rows(rows, name, options)
