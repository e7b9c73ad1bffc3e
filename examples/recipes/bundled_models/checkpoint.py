"""Creates a student's model, and saves it as a compact checkpoint without code."""

from collections.abc import Sequence
from pathlib import Path

import torch
from embedding import TrainableVectors
from safetensors.torch import save_file
from settings import SHARED_CONFIG, ModelSettings

from fofe_hf import FOFEConfig, FOFEForTokenSpanClassification
from fofe_hf.embeddings import WordVectors
from fofe_hf.embeddings.vectors import build_lexicon_tables, compute_distinct_keys, get_table_sizes
from fofe_hf.embeddings.word_tokenizer import build_tokenizer

LEARNED_WORD_COUNT = 4000
# Fine-tuning sets are small, so they need more regularisation than the students' training does.
FINE_TUNING_CONFIG = {"dropout": 0.15, "word_dropout": 0.15}


def create_model(
    settings: ModelSettings, frequent_words: Sequence[str]
) -> FOFEForTokenSpanClassification:
    """Return a model with random weights, and without its lexicon and word vectors."""
    learned_keys, _ = compute_distinct_keys(frequent_words[:LEARNED_WORD_COUNT])
    config = FOFEConfig(
        id2label=dict(enumerate(["O", *settings.labels])),
        # A model without characters would get a token table. `save_checkpoint` sets the real count.
        num_characters=1,
        num_learned_words=len(learned_keys),
        dropout=settings.dropout,
        **SHARED_CONFIG | settings.config,
    )
    model = FOFEForTokenSpanClassification(config)
    model.fofe.embedding.learned.keys.copy_(learned_keys)
    return model


@torch.no_grad()
def save_checkpoint(
    model: FOFEForTokenSpanClassification,
    vectors: TrainableVectors,
    tokenizer_words: Sequence[str],
    output_directory: Path,
) -> None:
    """Save the vectors in int8 and the matrices in float16, which load as float32."""
    tokenizer = build_tokenizer(tokenizer_words)
    values = vectors.eval()(torch.arange(1, len(vectors.sources), device=model.device)[:, None])[
        :, 0
    ]
    tables = (
        build_lexicon_tables(tokenizer) | WordVectors(vectors.words, values.cpu()).build_tables()
    )
    config = model.config.copy_with(
        **get_table_sizes(model.fofe.state_dict() | tables), **FINE_TUNING_CONFIG
    )
    config.architectures, config.dtype = [type(model).__name__], torch.float32
    weights = model.state_dict() | {f"fofe.{name}": table for name, table in tables.items()}
    weights |= {name: p.half() for name, p in model.named_parameters() if p.ndim > 1}
    output_directory.mkdir(parents=True, exist_ok=True)
    config.to_json_file(output_directory / "config.json")
    tokenizer.save_pretrained(output_directory)
    tokenizer.backend_tokenizer.save(str(output_directory / "tokenizer.json"), pretty=False)
    weights = {name: tensor.cpu().contiguous() for name, tensor in weights.items()}
    save_file(weights, output_directory / "model.safetensors")
