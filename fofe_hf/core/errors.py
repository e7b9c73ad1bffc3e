"""The exception for invalid input, and counters of non-fatal input problems."""

import logging
from collections import Counter

# The number of locations that are reported for each kind of problem.
MAX_LOCATIONS = 3


class InputError(ValueError):
    """Invalid input. The message names the location and the cause."""


class Diagnostics:
    """Counts the input that was changed or skipped, by kind, with its first locations."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.locations: dict[str, list[str]] = {}

    def add(self, kind: str, location: str) -> None:
        self.counts[kind] += 1
        if self.counts[kind] <= MAX_LOCATIONS:
            self.locations.setdefault(kind, []).append(location)

    def format_lines(self) -> list[str]:
        """Return one line for each kind."""
        return [
            f"{kind}: {count:,} ({', '.join(self.locations[kind])}"
            f"{', ...' if count > MAX_LOCATIONS else ''})"
            for kind, count in self.counts.items()
        ]

    def log(self) -> None:
        """Log the lines as warnings."""
        for line in self.format_lines():
            logging.getLogger("fofe_hf").warning("%s", line)
