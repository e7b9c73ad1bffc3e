"""Copies modules of this package into one flat directory, for checkpoints and exports.

Remote code in transformers cannot use subpackages, so `layers/mixing.py` is copied as
`layers_mixing.py` and its relative imports are rewritten. Flat modules are copied unchanged, which
lets a checkpoint that was loaded as remote code be saved again.
"""

import ast
from functools import cache
from pathlib import Path


def _is_type_checking_block(node: ast.AST) -> bool:
    return isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"


def _flatten_module(root: Path, module: tuple[str, ...]) -> tuple[str, list[tuple[str, ...]]]:
    """Return a module's source with flat imports, and the modules that it imports at run time."""
    source = root.joinpath(*module).with_suffix(".py").read_text("utf-8")
    lines = source.split("\n")
    dependencies = []
    pending: list[ast.AST] = [ast.parse(source)]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.If) and _is_type_checking_block(node):
            # transformers would look for the files that these imports name.
            line_range = slice(node.lineno - 1, node.end_lineno)
            lines[line_range] = [""] * len(lines[line_range])
        elif isinstance(node, ast.ImportFrom) and node.level and node.module:
            dependency = (*module[: -node.level], *node.module.split("."))
            dependencies.append(dependency)
            lines[node.lineno - 1] = lines[node.lineno - 1].replace(
                f"from {'.' * node.level}{node.module} ", f"from .{'_'.join(dependency)} ", 1
            )
        else:
            pending += ast.iter_child_nodes(node)
    return "\n".join(lines), dependencies


@cache
def flatten_modules(root: Path, entry_module: str) -> dict[str, str]:
    """Return the flat source, by file name, of a module and of all that it imports.

    Args:
        root: the directory of the top-level package.
        entry_module: a dotted name relative to `root`, such as "runtime.onnx_tagger".
    """
    sources: dict[str, str] = {}
    pending = [tuple(entry_module.split("."))]
    while pending:
        module = pending.pop()
        if (file_name := f"{'_'.join(module)}.py") not in sources:
            sources[file_name], dependencies = _flatten_module(root, module)
            pending += dependencies
    return sources


def copy_flattened_modules(root: Path, entry_module: str, output_directory: Path) -> None:
    """Write the files of `flatten_modules` to `output_directory`."""
    output_directory.mkdir(parents=True, exist_ok=True)
    for file_name, source in flatten_modules(root, entry_module).items():
        (output_directory / file_name).write_text(source, "utf-8", newline="\n")
