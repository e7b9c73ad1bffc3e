"""Computes static word vectors by running a Hub encoder on each word in isolation."""

import unicodedata
from collections import Counter
from collections.abc import Collection

import torch
from tqdm.auto import tqdm
from transformers import AutoModel, AutoTokenizer

from ..core.batching import batch_indices_by_length
from ..core.errors import InputError
from ..layers.dense import has_fast_bfloat16
from ..ops.batching import pad_rows
from .factorization import standardize_rows
from .vectors import WordVectors

MAX_BATCH_TOKENS = 2048
MAX_WORD_TOKENS = 16
# A script is ignored if a smaller fraction of the training words than this is written in it.
MIN_SCRIPT_FRACTION = 0.005


def _get_script(word: str) -> str:
    return unicodedata.name(word[0], "").partition(" ")[0]


def list_encoder_words(name: str, training_words: Collection[str]) -> list[str]:
    """Return the encoder's single-token words that are in the scripts of `training_words`."""
    tokenizer = AutoTokenizer.from_pretrained(name)
    counts = Counter(map(_get_script, training_words))
    min_count = MIN_SCRIPT_FRACTION * len(training_words)
    scripts = {script for script, count in counts.items() if count >= min_count}
    special_ids = set(tokenizer.all_special_ids)
    ids = [[index] for index in range(len(tokenizer)) if index not in special_ids]
    words = filter(str.isalnum, map(str.strip, tokenizer.batch_decode(ids)))
    return [word for word in words if not scripts or _get_script(word) in scripts]


@torch.no_grad()
def encode_words(name: str, words: list[str], device: torch.device) -> WordVectors:
    """Return each word's mean input embedding concatenated with its mean last hidden state.

    Words that contain the encoder's unknown token are omitted.
    """
    tokenizer = AutoTokenizer.from_pretrained(name)
    dtype = torch.bfloat16 if has_fast_bfloat16(use_cpu=device.type == "cpu") else torch.float32
    model = AutoModel.from_pretrained(name, dtype=dtype, use_safetensors=True)
    model = (model.get_encoder() if model.config.is_encoder_decoder else model).to(device)
    encoded = tokenizer(
        [f" {word}" for word in words],
        truncation=True,
        max_length=MAX_WORD_TOKENS,
        return_special_tokens_mask=True,
    )
    rows = [
        (word, ids, special_mask)
        for word, ids, special_mask in zip(
            words, encoded.input_ids, encoded.special_tokens_mask, strict=True
        )
        if not all(special_mask) and tokenizer.unk_token_id not in ids
    ]
    if not rows:
        raise InputError(f"the tokenizer of {name} maps every word to its unknown token")
    known_words, token_ids, special_masks = zip(*rows, strict=True)
    batches = list(batch_indices_by_length(list(map(len, token_ids)), MAX_BATCH_TOKENS))
    embeddings = []
    hidden_states = []
    for batch in tqdm(batches, f"Encoding {len(words):,} words", disable=None):
        padded = pad_rows([token_ids[index] for index in batch], -1).to(device)
        input_ids = padded.where(padded >= 0, tokenizer.pad_token_id or 0)
        output = model(input_ids, attention_mask=padded.ge(0).long()).last_hidden_state
        mask = 1 - pad_rows([special_masks[index] for index in batch], 1)
        embeddings.append(_mean_pool(model.get_input_embeddings()(input_ids), mask))
        hidden_states.append(_mean_pool(output, mask))
    blocks = [standardize_rows(torch.cat(parts)) for parts in (embeddings, hidden_states)]
    order = torch.tensor([index for batch in batches for index in batch]).argsort()
    return WordVectors(list(known_words), torch.cat(blocks, 1)[order])


def _mean_pool(states: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    """Average (batch, tokens, width) states over the tokens where (batch, tokens) `mask` is 1."""
    return (states.float().cpu() * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
