"""Loads the sources passed as `--vectors`, and merges them into one table."""

from collections.abc import Collection, Sequence
from itertools import chain, zip_longest
from pathlib import Path

import torch
from torch import Tensor
from transformers import AutoConfig, AutoTokenizer

from ..bundled import resolve_model
from ..configuration_fofe import FOFEConfig
from ..core.errors import InputError
from ..core.tokenization import WordSplitter
from ..devices import select_device
from ..modeling_fofe import FOFEModel
from .factorization import compute_principal_axes, standardize_rows
from .hub_words import encode_words, list_encoder_words
from .vectors import WordVectors

# The number of words taken from a text file or a Hub encoder, in addition to the training words.
MAX_FILE_WORDS = 300_000
MAX_ENCODED_WORDS = 60_000


def _is_fofe_checkpoint(source: str) -> bool:
    try:
        config = AutoConfig.from_pretrained(resolve_model(source), trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"{source} is neither a file of vectors nor a loadable model: {error}"
        ) from None
    return isinstance(config, FOFEConfig)


def read_vectors(source: str | Path, extra_words: Collection[str] = ()) -> WordVectors:
    """Return the unmodified vectors of a text file, a FOFE checkpoint or a bundled model.

    Args:
        extra_words: words to read from a text file even after its first `MAX_FILE_WORDS`.
    """
    if Path(source).is_file():
        return WordVectors.from_text(Path(source), MAX_FILE_WORDS, extra_words)
    if _is_fofe_checkpoint(str(source)):
        checkpoint = resolve_model(source)
        model = FOFEModel.from_pretrained(checkpoint)
        vectors = WordVectors.from_model(model, AutoTokenizer.from_pretrained(checkpoint))
        if vectors.words:
            return vectors
    raise InputError(f"{source} contains no word vectors")


def load_vectors(
    sources: Sequence[str | Path],
    training_words: Collection[str],
    width: int = 320,
    device: str | None = None,
) -> WordVectors:
    """Merge text files, checkpoints, bundled models and Hub encoders into at most `width` columns.

    Args:
        training_words: words to include in addition to the most frequent words of each source.
        device: the device that runs Hub encoders; see `select_device`.
    """
    tables = []
    encoder_names = []
    for source in map(str, sources):
        if Path(source).is_file() or _is_fofe_checkpoint(source):
            tables.append(read_vectors(source, training_words))
        else:
            encoder_names.append(resolve_model(source))
    word_lists = [table.words for table in tables]
    for name in encoder_names:
        ranked_words = _interleave_words([*word_lists, list_encoder_words(name, training_words)])
        words = list(dict.fromkeys([*ranked_words[:MAX_ENCODED_WORDS], *training_words]))
        tables.append(encode_words(name, words, select_device(device)))
    return merge_vectors(tables, width)


def merge_vectors(tables: Sequence[WordVectors], width: int) -> WordVectors:
    """Concatenate the tables' columns with equal weight, and keep `width` principal components."""
    words = _interleave_words([table.words for table in tables])
    if not words:
        raise InputError("no entry of the vectors is a single word")
    blocks = []
    for table in tables:
        values = standardize_rows(_reduce_dimensions(standardize_rows(table.values), width))
        word_to_row = {word: row for row, word in reversed(list(enumerate(table.words)))}
        padded = torch.nn.functional.pad(values, (0, 0, 0, 1))
        blocks.append(padded[torch.tensor([word_to_row.get(word, -1) for word in words])])
    merged = _reduce_dimensions(torch.cat(blocks, 1), width) if len(blocks) > 1 else blocks[0]
    merged = torch.nn.functional.normalize(merged)
    return WordVectors(words, merged * merged.shape[1] ** 0.5 / 2)


def _reduce_dimensions(values: Tensor, width: int) -> Tensor:
    """Return at most `width` principal components, partially whitened."""
    variances, axes = compute_principal_axes(values, width)
    return values @ (axes / (variances + 1e-3 * variances.mean() + 1e-9) ** 0.25).float()


def _interleave_words(word_lists: Sequence[list[str]]) -> list[str]:
    """Interleave ranked lists, dropping duplicates and strings that are not exactly one word."""
    splitter = WordSplitter()
    return [
        word
        for word in dict.fromkeys(chain.from_iterable(zip_longest(*word_lists)))
        if word and ((word.isascii() and word.isalnum()) or splitter(word) == [word])
    ]
