"""Constants and type aliases that several layers share."""

from typing import Any

# Marks padding and unknown labels, as everywhere in transformers.
IGNORE_INDEX = -100

# (start, end) offsets; the end is exclusive.
Span = tuple[int, int]
# A result made of plain Python values, which `json.dumps` accepts.
JsonObject = dict[str, Any]
