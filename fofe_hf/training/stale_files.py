"""Finds the files of a saved model that the model replacing it does not have."""

import json
import re
from collections.abc import Callable, Collection

from ..configuration_fofe import FOFEConfig

_RELATIVE_IMPORT = re.compile(r"^\s*from \.(\w+) import \(?\s*(\w+)", re.MULTILINE)


def _list_entry_points(config_text: str) -> list[tuple[str, ...]]:
    """Return the module and class names through which a FOFE config loads remote code."""
    try:
        config = json.loads(config_text)
        pipelines = config.get("custom_pipelines", {}).values()
        references = [*config["auto_map"].values(), *(entry["impl"] for entry in pipelines)]
        is_fofe = config["model_type"] == FOFEConfig.model_type
    except ValueError, KeyError, AttributeError:
        return []
    return [tuple(reference.rsplit(".", 1)) for reference in references] if is_fofe else []


def find_stale_files(
    old_names: Collection[str], new_names: Collection[str], read_old_file: Callable[[str], bytes]
) -> set[str]:
    """Return the names among `old_names` that belong to the old model only.

    A code file belongs to it if its config reaches the file through imports, and the file has the
    imported name. This holds for any version's file names, and excludes the user's own files.
    """
    candidates = {
        name
        for name in old_names
        if name not in new_names and (name.endswith(".py") or name == "generation_config.json")
    }
    if not candidates or "config.json" not in old_names:
        return set()
    pending = _list_entry_points(read_old_file("config.json").decode(errors="replace"))
    model_files = {"generation_config.json"} if pending else set()
    while pending:
        module, imported_name = pending.pop()
        file_name = f"{module}.py"
        if file_name in old_names and file_name not in model_files:
            source = read_old_file(file_name).decode(errors="replace")
            # A file that is being replaced may export its names lazily.
            if imported_name in source or file_name in new_names:
                model_files.add(file_name)
                pending += _RELATIVE_IMPORT.findall(source)
    return model_files & candidates
