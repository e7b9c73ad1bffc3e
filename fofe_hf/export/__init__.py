"""Writes a span model, a linker or a tagger as ONNX, with the code that runs it."""

import json
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from ..bundled import resolve_model
from ..compatibility import find_checkpoint_file
from ..configuration_fofe import FieldRole, FOFEConfig
from ..core.atomic_write import lock_output, replace_file
from ..core.errors import InputError
from ..core.flattening import copy_flattened_modules
from ..core.quantization import gains_from_int8
from ..linking.knowledge_base import KB_FILE
from ..modeling_fofe import FOFEHeadModel
from ..runtime.engine import get_unsupported_reason
from ..runtime.link_head import select_link_weights
from ..tasks.registry import load_task_model
from .graphs import trace_context_graph, trace_word_graph
from .runtime.backend import CONTEXT_GRAPH_FILES, LINK_WEIGHTS_FILE, SETTINGS_FILE, WORD_GRAPH_FILE

# What `ArrayLinkHead` and `LinkPredictor` read besides the runtime and decoding fields.
_LINK_FIELDS = (
    *("link_alphas", "link_size", "use_link_context", "use_coherence", "label2id"),
    *("use_context_with_span", "use_context_without_span", "use_bag_of_words"),
)
RUNTIME_PACKAGE = "fofe_runtime"
_RUNTIME_INIT = '''"""Runs the exported FOFE model in the parent directory."""

from .export_runtime_tagger import Tagger

__all__ = ["Tagger"]
'''


def export_onnx(
    model: str | Path, output: str | Path, int8: bool = True, overwrite: bool = False
) -> None:
    """Write a directory that runs the model with onnxruntime, tokenizers and numpy alone."""
    output = Path(output)
    if output.exists() and not output.is_dir():
        raise InputError(f"{output} is a file; the output must be a directory")
    if (output / "config.json").exists():
        raise InputError(f"{output} holds a checkpoint; export to another directory")
    with TemporaryDirectory() as name:
        _write_export(resolve_model(model), Path(name), int8)
        output.mkdir(parents=True, exist_ok=True)
        with lock_output(output):
            _install_files(Path(name), output, overwrite)


def _install_files(source: Path, output: Path, overwrite: bool) -> None:
    existing = [path.name for path in source.iterdir() if (output / path.name).exists()]
    if existing and not overwrite:
        raise InputError(f"{output} already holds {min(existing)}; pass --overwrite to replace it")
    # On the same file system, so that each file is replaced atomically.
    with TemporaryDirectory(dir=output, prefix=".") as name:
        staged = Path(shutil.copytree(source, Path(name, "export")))
        for path in sorted(filter(Path.is_file, staged.rglob("*"))):
            target = output / path.relative_to(staged)
            target.parent.mkdir(exist_ok=True)
            replace_file(path, target)


def _get_unsupported_reason(task_name: str, config: FOFEConfig) -> str | None:
    if task_name not in CONTEXT_GRAPH_FILES:
        return f"it is a {task_name} model; expected one of {', '.join(CONTEXT_GRAPH_FILES)}"
    if config.span_alpha:
        return "it has the paper's context features"
    return get_unsupported_reason(config.to_dict(), span_head=task_name != "tag")


def _write_settings(task_name: str, model: FOFEHeadModel, directory: Path) -> None:
    config = model.config
    fields = [*config.get_field_names(FieldRole.RUNTIME, FieldRole.DECODING), "num_labels"]
    fields += _LINK_FIELDS if task_name == "link" else ()
    settings = {"task": task_name} | {field: getattr(config, field) for field in fields}
    settings["id2label"] = [config.id2label[index] for index in range(config.num_labels)]
    continues = model.get_buffer("fofe.embedding.lexicon.continues")
    settings["continuing_tokens"] = continues.nonzero()[:, 0].tolist()
    (directory / SETTINGS_FILE).write_text(json.dumps(settings), "utf-8")


def _write_export(name: str, directory: Path, int8: bool) -> None:
    task, model, tokenizer = load_task_model(name)
    if reason := _get_unsupported_reason(task.name, model.float().config):
        raise InputError(f"{name} cannot be exported: {reason}")
    if task.name == "link":
        model.head.get_candidate_finder().kb.save(directory / KB_FILE)
        weights = {key: tensor.numpy() for key, tensor in model.state_dict().items()}
        np.savez(directory / LINK_WEIGHTS_FILE, allow_pickle=False, **select_link_weights(weights))

    use_int8 = int8 and gains_from_int8(model.config)
    (directory / WORD_GRAPH_FILE).write_bytes(trace_word_graph(model, use_int8))
    (directory / CONTEXT_GRAPH_FILES[task.name]).write_bytes(trace_context_graph(model, use_int8))
    tokenizer.backend_tokenizer.save(str(directory / "tokenizer.json"), pretty=False)
    _write_settings(task.name, model, directory)

    package_root = Path(__file__).parents[1]
    copy_flattened_modules(package_root, "export.runtime.tagger", directory / RUNTIME_PACKAGE)
    (directory / RUNTIME_PACKAGE / "__init__.py").write_text(_RUNTIME_INIT, "utf-8")
    for file_name in ("example.py", "requirements.txt"):
        shutil.copyfile(Path(__file__).with_name(file_name), directory / file_name)
    # The card has the licence and the attribution of the weights.
    if card := find_checkpoint_file(name, "README.md"):
        shutil.copyfile(card, directory / "MODEL_CARD.md")
