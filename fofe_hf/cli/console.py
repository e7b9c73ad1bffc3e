"""Logging and error messages on the terminal."""

import io
import logging
import sys


def escape_text(text: str) -> str:
    """Return `text` with its control characters escaped, so that a terminal ignores them."""
    from ..data.writers.markup import escape_control_characters

    return escape_control_characters(text)


class _EscapingFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return escape_text(super().format(record))


def configure_console() -> logging.Logger:
    """Write UTF-8 to standard output, and return the package's logger, set to standard error."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    handler = logging.StreamHandler()
    handler.setFormatter(_EscapingFormatter())
    logger = logging.getLogger("fofe_hf")
    logger.handlers = [handler]
    logger.propagate = False
    logger.setLevel(logging.INFO)
    return logger


def disable_loading_progress_bars() -> None:
    """Hide the progress bars of transformers, which this call imports."""
    import transformers

    transformers.logging.disable_progress_bar()


def format_error(error: Exception) -> str:
    """Return a one-line message for an exception that ends a command."""
    from huggingface_hub.errors import StrictDataclassError
    from safetensors import SafetensorError

    message = " ".join(str(error).split())
    match error:
        case ValueError() | OSError() | StrictDataclassError() | SafetensorError():
            return message
        case RecursionError():
            return (
                f"the input is nested too deeply (the limit is {sys.getrecursionlimit():,} calls)"
            )
        case MemoryError():
            return "out of memory; use less data or a smaller model"
        case _:
            return f"{type(error).__name__}: {message} (set FOFE_TRACEBACK=1 for the traceback)"
