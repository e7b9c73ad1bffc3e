"""Word vectors, and their file formats: word2vec or GloVe text, and FOFE checkpoints."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedTokenizerFast

from ..configuration_fofe import FOFEConfig
from ..core.atomic_write import write_atomically
from ..core.errors import InputError
from ..data.files import read_lines
from ..layers.lexicon import encode_strings, hash_strings
from ..modeling_fofe import FOFEModel
from .word_tokenizer import build_tokenizer, get_token_spellings


def compute_distinct_keys(words: Sequence[str]) -> tuple[Tensor, Tensor]:
    """Return the words' sorted, distinct hash keys, and the index of the first word with each."""
    keys, indices = np.unique(hash_strings(words).numpy(), return_index=True)
    return torch.from_numpy(keys), torch.from_numpy(indices)


def build_lexicon_tables(tokenizer: PreTrainedTokenizerFast) -> dict[str, Tensor]:
    """Return the `Lexicon` of a tokenizer, as entries of a `FOFEModel` state dict."""
    spellings, continues = get_token_spellings(tokenizer)
    characters, offsets = encode_strings(spellings)
    return {
        "embedding.lexicon.characters": characters,
        "embedding.lexicon.offsets": offsets,
        "embedding.lexicon.continues": torch.tensor(continues),
    }


def get_table_sizes(tables: dict[str, Tensor]) -> dict[str, int]:
    """Return the config fields that describe the tables in a `FOFEModel` state dict."""
    return {
        "vocab_size": len(tables["embedding.lexicon.continues"]),
        "num_characters": len(tables["embedding.lexicon.characters"]),
        "num_vectors": len(tables["embedding.vectors.keys"]),
        "vector_size": tables["embedding.vectors.values"].shape[1],
        "num_learned_words": len(tables.get("embedding.learned.keys", ())),
    }


@dataclass
class WordVectors:
    """Words, most frequent first, and their (words, width) vectors."""

    words: list[str]
    values: Tensor

    def build_word_index(self) -> dict[str, int]:
        """Map each word to its row. A duplicated word maps to its last row."""
        return {word: row for row, word in enumerate(self.words)}

    def build_tables(self) -> dict[str, Tensor]:
        """Return the vectors quantized to int8, as entries of a `FOFEModel` state dict."""
        keys, indices = compute_distinct_keys(self.words)
        values = torch.nn.functional.pad(self.values[indices], (0, 0, 1, 0))
        scales = values.new_zeros(len(values), 1)
        if values.shape[1]:
            scales = values.abs().amax(1, keepdim=True) / 127
        return {
            "embedding.vectors.keys": keys,
            "embedding.vectors.values": values.div_(scales.clamp(min=1e-12)).round_().char(),
            "embedding.vectors.scales": scales,
        }

    def rekey_by_token(self, tokenizer: PreTrainedTokenizerFast) -> WordVectors:
        """Return the vectors keyed by the stock tokenizer's tokens that decode to their words."""
        if not self.words:
            return self
        word_to_row = self.build_word_index()
        tokens, _ = get_token_spellings(tokenizer)
        texts = tokenizer.batch_decode([[index] for index in range(len(tokens))])
        token_to_row = {
            token: word_to_row[word]
            for token, word in zip(tokens, map(str.strip, texts), strict=True)
            if word in word_to_row
        }
        return WordVectors(list(token_to_row), self.values[list(token_to_row.values())])

    def save_pretrained(self, directory: str | Path) -> None:
        """Save a `FOFEModel` whose hidden state is each word's vector, with its tokenizer."""
        tokenizer = build_tokenizer(self.words)
        tables = build_lexicon_tables(tokenizer) | self.build_tables()
        disabled_features = ["uncased", "title_case", "affixes", "char_fofe", "char_cnn"]
        settings: dict[str, int] = {f"use_{feature}": False for feature in disabled_features}
        settings |= {"learned_word_size": 0, "word_hidden_size": 0, "num_hidden_layers": 0}
        settings |= {"document_context": False, **get_table_sizes(tables)}
        model = FOFEModel(FOFEConfig(**settings))
        model.load_state_dict(tables)
        model.save_pretrained(directory)
        tokenizer.save_pretrained(directory)

    @classmethod
    def from_model(cls, model: FOFEModel, tokenizer: PreTrainedTokenizerFast) -> WordVectors:
        """Return the pretrained vectors that a checkpoint stores for its tokenizer's words."""
        if model.embedding.vectors is None:
            return cls([], torch.zeros(0, 0))
        words = list(dict.fromkeys(get_token_spellings(tokenizer)[0]))
        values = model.embedding.vectors(hash_strings(words)).float()
        has_vector = values.any(1)
        return cls(list(compress(words, has_vector.tolist())), values[has_vector])

    def save_word2vec(self, path: str | Path) -> None:
        """Write the vectors in word2vec's text format, replacing `path` atomically."""
        row_format = " %.5g" * self.values.shape[1]
        with (
            write_atomically(path) as temporary_path,
            open(temporary_path, "w", encoding="utf-8", newline="\n") as file,
        ):
            file.write(f"{len(self.words)} {self.values.shape[1]}\n")
            for word, row in zip(self.words, self.values.numpy(), strict=True):
                file.write(f"{word}{row_format % tuple(row.tolist())}\n")

    @classmethod
    def from_text(
        cls, path: Path, max_words: int, extra_words: Collection[str] = (), encoding: str = "utf-8"
    ) -> WordVectors:
        """Read word2vec or GloVe text: the first `max_words` words, and any `extra_words`."""
        words: list[str] = []
        rows = []
        width = 0
        for line_number, line in read_lines(path, encoding):
            line = line.replace("\t", " ").rstrip(" \n")
            if not line:
                continue
            if not width:
                fields = line.split()
                if len(fields) == 2 and all(map(str.isdecimal, fields)):
                    width = int(fields[1])
                    continue
                width = max(len(fields) - 1, 1)
            if len(words) >= max_words and line.partition(" ")[0] not in extra_words:
                continue
            # Split from the right, because words in some published files contain spaces.
            word, *numbers = line.rsplit(" ", width)
            try:
                row = np.array(numbers, dtype=np.float32)
            except ValueError:
                row = np.empty(0, dtype=np.float32)
            has_extra_number = re.fullmatch(r".+ -?\d*\.?\d+", word)
            if len(row) != width or has_extra_number or not np.isfinite(row).all():
                raise InputError(f"{path}:{line_number}: expected a word and {width} numbers")
            if " " not in word.strip(" "):
                words.append(word.strip(" "))
                rows.append(row)
        if not words:
            raise InputError(f"{path}: no word vectors; expected word2vec or GloVe text")
        return cls(words, torch.from_numpy(np.stack(rows)))
