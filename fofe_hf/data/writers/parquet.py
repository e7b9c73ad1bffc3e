"""Parquet output, converted from JSON Lines because a Parquet file cannot be appended to."""

import json
import re
from pathlib import Path
from typing import BinaryIO

from pyarrow import Table, parquet

from ..schemas import build_output_features

ROW_GROUP_BYTES = 16 << 20
# The JSON writer escapes only unpaired surrogates, which Arrow strings cannot hold.
_SURROGATE_ESCAPE = re.compile(r"(\\\\)|\\ud[89a-f][0-9a-f]{2}")


def _parse_line(line: str) -> dict[str, object]:
    record = json.loads(_SURROGATE_ESCAPE.sub(lambda match: match[1] or "\ufffd", line))
    return record | {"id": str(record["id"])}


def convert_to_parquet(
    jsonl_path: Path, destination: Path | BinaryIO, task: str, problem_type: str | None = None
) -> None:
    """Convert the output of the "parquet" writer, one row group at a time."""
    schema = build_output_features(task, problem_type).arrow_schema
    with (
        open(jsonl_path, encoding="utf-8") as file,
        parquet.ParquetWriter(destination, schema) as writer,
    ):
        while lines := file.readlines(ROW_GROUP_BYTES):
            writer.write_table(Table.from_pylist(list(map(_parse_line, lines)), schema))
