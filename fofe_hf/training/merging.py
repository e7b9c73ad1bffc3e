"""Merges trained models of one task into a single ensemble checkpoint."""

from collections.abc import Sequence
from pathlib import Path

import torch
from transformers import PreTrainedTokenizerBase

from ..configuration_fofe import FieldRole, FOFEConfig
from ..core.errors import InputError
from ..core.tokenization import get_word_tokenizer_kind
from ..embeddings.vectors import build_lexicon_tables, get_table_sizes
from ..embeddings.word_tokenizer import extend_tokenizer, get_token_spellings
from ..modeling_fofe import FOFEHeadModel
from ..tasks.registry import load_task_model
from ..tasks.specification import Task

_LEXICON_SIZES = FOFEConfig.get_field_names(FieldRole.LEXICON_SIZE)


def merge_models(
    names: Sequence[str | Path], combination: str
) -> tuple[Task, FOFEHeadModel, PreTrainedTokenizerBase]:
    """Return the task, the ensemble of the checkpoints in `names`, and its tokenizer."""
    tasks, models, tokenizers = zip(*map(load_task_model, names), strict=True)
    first_model = models[0]
    for name, model in zip(names, models, strict=True):
        if model.members or not tasks[0].supports_ensembles:
            raise InputError(f"{name} is an ensemble already, a linker, or labels nothing")
        for field in FOFEConfig.get_field_names(FieldRole.ENSEMBLE_SHARED):
            actual = getattr(model.config, field)
            expected = getattr(first_model.config, field)
            if actual != expected:
                raise InputError(f"{field} is {actual} in {name}, but {expected} in {names[0]}")
    tokenizer = _merge_tokenizers(tokenizers, names)
    lexicon = build_lexicon_tables(tokenizer)
    table_sizes = get_table_sizes(first_model.fofe.state_dict() | lexicon)
    base_config = first_model.config.copy_with(
        threshold=FOFEConfig.threshold,
        combination=combination,
        nested=any(model.config.nested for model in models),
        **{name: table_sizes[name] for name in _LEXICON_SIZES},
    )
    members = [_get_member_settings(model, base_config, first_model) for model in models]
    ensemble = type(first_model)(base_config.copy_with(members=members))
    for member, model in zip(ensemble.get_members(), models, strict=True):
        weights = model.fofe.state_dict() | lexicon
        member.fofe.load_state_dict({name: weights[name] for name in member.fofe.state_dict()})
        member.head.load_state_dict(model.head.state_dict())
    return tasks[0], ensemble.eval(), tokenizer


def _merge_tokenizers(
    tokenizers: Sequence[PreTrainedTokenizerBase], names: Sequence[str | Path]
) -> PreTrainedTokenizerBase:
    """Return a tokenizer for all members.

    Word tokenizers differ only in the words that they split into characters, which does not
    affect any model's output.
    """
    first = tokenizers[0]
    kind = get_word_tokenizer_kind(first)
    for name, other in zip(names, tokenizers, strict=True):
        if get_word_tokenizer_kind(other) != kind or not (kind or other.vocab == first.vocab):
            raise InputError(f"{name} and {names[0]} split text differently")
    spellings = [word for tokenizer in tokenizers for word in get_token_spellings(tokenizer)[0]]
    return extend_tokenizer(first, [], spellings) if kind else first


def _get_member_settings(
    model: FOFEHeadModel, base_config: FOFEConfig, first_model: FOFEHeadModel
) -> dict[str, object]:
    """Return the entry of `config.members` for `model`: its differences from `base_config`."""
    base_values = base_config.to_dict()
    # These decide the member's votes, and the ensemble's own values are tuned afterwards.
    decoding_fields = FOFEConfig.get_field_names(FieldRole.DECODING)
    settings = {
        name: value
        for name, value in model.config.copy_with().to_dict().items()
        if name in decoding_fields
        or (value != base_values.get(name) and name not in (*_LEXICON_SIZES, "combination"))
    }
    tables = model.get_submodule("fofe.embedding.vectors").buffers()
    first_tables = first_model.get_submodule("fofe.embedding.vectors").buffers()
    return settings | {"own_vectors": not all(map(torch.equal, tables, first_tables))}
