"""Converts the parts of spaCy's English packages that the recipe uses. It requires spaCy."""

import io
import json
import re
from pathlib import Path

import srsly
import torch
from safetensors.torch import save_file
from spacy.vocab import Vocab
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import RobertaConfig
from vectors import reduce_dimensions, write_vectors

EXPORTED_WORD_COUNT, EXPORTED_VECTOR_SIZE = 280_000, 112
PARAMETER_RENAMES = {
    r"curated_encoder\.embeddings\.inner": "embeddings",
    r"curated_encoder\.layers": "encoder.layer",
    r"\.layer_norm": ".LayerNorm",
    r"ffn\.(intermediate|output)": r"\1.dense",
    r"mha\.output": "attention.output.dense",
    "attn_output_layernorm": "attention.output.LayerNorm",
    "ffn_output_layernorm": "output.LayerNorm",
}


def _convert_encoder(state: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """Return the weights of a curated-transformers RoBERTa under the names of `RobertaModel`."""
    converted = {}
    for name, tensor in state.items():
        for pattern, replacement in PARAMETER_RENAMES.items():
            name = re.sub(pattern, replacement, name)
        if "mha.input" in name:
            for role, part in zip(("query", "key", "value"), tensor.chunk(3), strict=True):
                converted[name.replace("mha.input", f"attention.self.{role}")] = part.clone()
        else:
            converted[name] = tensor
    return converted


def export_teacher(pipeline_directory: Path, output_directory: Path) -> None:
    """Write the tokenizers, encoder and entity recognizer of en_core_web_trf."""
    output_directory.mkdir(exist_ok=True)
    transformer = srsly.read_msgpack(pipeline_directory / "transformer/model")
    (shim,) = (shim for shims in transformer["shims"] for shim in shims)
    state = torch.load(io.BytesIO(srsly.msgpack_loads(shim)["state"]), "cpu", weights_only=True)
    save_file(_convert_encoder(state), output_directory / "model.safetensors")
    RobertaConfig(
        vocab_size=50265, max_position_embeddings=514, type_vocab_size=1, layer_norm_eps=1e-5
    ).save_pretrained(output_directory)

    attributes = {name: value for node in transformer["attrs"] for name, value in node.items()}
    pieces = srsly.msgpack_loads(attributes["byte_bpe_processor"])
    tokenizer = Tokenizer(models.BPE(pieces["vocab"], list(map(tuple, pieces["merges"]))))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.save(str(output_directory / "tokenizer.json"), pretty=False)

    recognizer = srsly.read_msgpack(pipeline_directory / "ner/model")
    head = {
        f"{node['name']}.{name}": torch.tensor(values)
        for node, parameters in zip(recognizer["nodes"], recognizer["params"], strict=True)
        for name, values in parameters.items()
    }
    save_file(head, output_directory / "head.safetensors")

    rules = srsly.read_msgpack(pipeline_directory / "tokenizer")
    rules["exceptions"] = {
        text: [next(iter(token.values())) for token in tokens]
        for text, tokens in rules["exceptions"].items()
    }
    counts = json.loads(srsly.read_msgpack(pipeline_directory / "ner/moves")["moves"])["1"]
    rules["labels"] = sorted(counts, key=counts.get, reverse=True)
    (output_directory / "rules.json").write_text(json.dumps(rules))


def export_vectors(pipeline_directory: Path, output_path: Path) -> None:
    """Write the most frequent words of en_core_web_lg and their vectors."""
    vocabulary = Vocab().from_disk(pipeline_directory / "vocab")
    words_by_row: dict[int, str] = {}
    # The keys are in order of frequency, and several may share a row.
    for key, row in vocabulary.vectors.key2row.items():
        words_by_row.setdefault(row, vocabulary.strings[key])
    rows = [row for row, word in words_by_row.items() if word.isalpha()][:EXPORTED_WORD_COUNT]
    values = reduce_dimensions(
        torch.from_numpy(vocabulary.vectors.data[rows]), EXPORTED_VECTOR_SIZE
    )
    write_vectors(output_path, [words_by_row[row] for row in rows], values)
