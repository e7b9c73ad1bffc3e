"""The names of the output formats. This module has no imports, so that `--help` stays fast."""

# The formats that are available for every task.
GENERIC_FORMATS = ("csv", "tsv", "parquet")
# The task-specific formats of the `ner` and `link` tasks.
SPAN_FORMATS = ("text", "jsonl", "conll", "pubtator", "tac", "html")
OUTPUT_FORMATS = ("text", "jsonl", *GENERIC_FORMATS, "conll", "conllu", "pubtator", "tac", "html")
