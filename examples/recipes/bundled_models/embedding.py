"""The model's word network over precomputed look-ups, with a trainable table of word vectors."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from fofe_hf.core.spelling import KIND_COUNT, MAX_WORD_LENGTH
from fofe_hf.layers.lexicon import convert_case, encode_strings, find_rows, hash_spellings

# How often a word is shown without its vectors, or without their trained correction.
VECTOR_DROPOUT, CORRECTION_DROPOUT, LEARNED_WORD_DROPOUT = 0.04, 0.2, 0.3


def encode_spellings(words: Sequence[str], device: torch.device) -> Tensor:
    """Return (words, MAX_WORD_LENGTH) characters, with both ends of a longer word."""
    half = MAX_WORD_LENGTH // 2
    shortened = [
        word if len(word) <= MAX_WORD_LENGTH else word[:half] + word[-half:] for word in words
    ]
    characters, offsets = (tensor.to(device) for tensor in encode_strings(shortened))
    indices = offsets[:-1, None] + torch.arange(MAX_WORD_LENGTH, device=device)
    return characters[indices.clamp(max=len(characters) - 1)].long() * (indices < offsets[1:, None])


def _drop_words(rows: Tensor, rate: float) -> Tensor:
    return rows * (torch.rand(len(rows), 1, device=rows.device) >= rate)


class TrainableVectors(nn.Module):
    """A learned projection of wide source vectors, plus a learned correction for each word."""

    def __init__(self, words: Sequence[str], sources: Tensor, vector_size: int) -> None:
        super().__init__()
        keys, order = hash_spellings(encode_spellings(words, sources.device)).sort(stable=True)
        is_first = keys != keys.roll(1)
        self.keys, order = keys[is_first], order[is_first]
        self.words = [words[index] for index in order.tolist()]
        self.sources = functional.pad(sources[order], (0, 0, 1, 0))
        self.projection = nn.Linear(sources.shape[1], vector_size, bias=False)
        self.corrections = nn.Embedding(len(self.sources), vector_size, padding_idx=0)
        directions = torch.linalg.eigh((sources.T @ sources).cpu()).eigenvectors[:, -vector_size:]
        with torch.no_grad():
            self.projection.weight.copy_(0.3 * directions.T)
            self.corrections.weight.zero_()

    def forward(self, rows: Tensor) -> Tensor:
        corrected_rows = _drop_words(rows, CORRECTION_DROPOUT * self.training)
        return self.projection(self.sources[rows]) + self.corrections(corrected_rows)


class StaticEmbedding(nn.Module):
    """Computes what the model's `embedding` does, with tensor shapes that never change."""

    def __init__(self, embedding: nn.Module, vectors: TrainableVectors, words: Sequence[str]):
        super().__init__()
        self.embedding, self.vectors = embedding, vectors
        spellings = encode_spellings(words, vectors.keys.device)
        keys = torch.stack(
            [hash_spellings(convert_case(spellings, c)) for c in embedding.config.casings], 1
        )
        self.caseless_keys = hash_spellings(convert_case(spellings, "lower"))
        self.vector_rows = find_rows(vectors.keys, keys)
        self.learned_rows = find_rows(embedding.learned.keys, keys)
        # Character 0, the padding, gets index 0.
        self.characters, self.spellings = spellings.unique(return_inverse=True)
        affix_rows = []
        record = embedding.affixes.table.register_forward_pre_hook
        with torch.no_grad(), record(lambda _, inputs: affix_rows.append(inputs[0])):
            for part in spellings.split(50_000):
                embedding.affixes(part, 0.0)
        self.affix_rows = torch.cat(affix_rows)

    def forward(self, word_ids: Tensor) -> Tensor:
        """Return (words, hidden_size) vectors for indices into the constructor's `words`."""
        embedding, training = self.embedding, self.training
        is_known = _drop_words(torch.ones_like(word_ids[:, None]), VECTOR_DROPOUT * training)
        learned_rows = _drop_words(self.learned_rows[word_ids], LEARNED_WORD_DROPOUT * training)
        affixes = embedding.affixes.table(self.affix_rows[word_ids])
        features = [
            self.vectors(self.vector_rows[word_ids] * is_known).flatten(1),
            embedding.learned.table(learned_rows * is_known).flatten(1),
            functional.dropout1d(affixes, embedding.config.dropout, training).sum(1) / 2,
            *self._compute_spelling_features(self.spellings[word_ids]),
        ]
        return embedding.network(torch.cat(features, 1)).float()

    def _compute_spelling_features(self, spellings: Tensor) -> list[Tensor]:
        module, is_real = self.embedding.spelling, spellings > 0
        table = module.characters(self.characters // KIND_COUNT % module.characters.num_embeddings)
        table = table + module.kinds(self.characters % KIND_COUNT)
        embedded = functional.embedding(spellings, table, padding_idx=0) * is_real[..., None]
        positions = torch.arange(MAX_WORD_LENGTH, device=spellings.device).expand_as(spellings)
        ages = torch.stack([is_real.sum(1, keepdim=True) - positions - 1, positions], 1)
        codes = ((math.log(module.alpha) * ages.clamp(min=0)).exp() / 2) @ embedded
        padded = functional.pad(embedded.to(codes.dtype), (0, 0, 1, 1))
        windows = torch.cat([padded[:, :-2], padded[:, 1:-1], padded[:, 2:]], -1)
        responses = module.filters[0](windows.flatten(0, 1)).view(*spellings.shape, -1)
        # The code of a single word's initials is its first character.
        initials = embedded[:, 0] / 2
        return [codes.flatten(1), initials, (responses * is_real[..., None]).max(1).values.relu()]
