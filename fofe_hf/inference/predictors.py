"""Creates the predictor for a torch model."""

from typing import TYPE_CHECKING

from ..core.errors import InputError
from ..heads.classification import SequenceHead, TokenHead
from ..heads.link import LinkHead
from ..heads.next_token import NextTokenHead
from ..heads.parser import ParserHead
from ..heads.pronoun import PronounHead
from ..heads.relation import RelationHead
from ..heads.span import SpanHead
from ..runtime.backend import Backend
from ..runtime.predictors.base import Predictor
from ..runtime.predictors.classification import ClassPredictor, TagPredictor
from ..runtime.predictors.likelihood import LikelihoodPredictor
from ..runtime.predictors.links import LinkPredictor
from ..runtime.predictors.pairs import PronounPredictor, RelationPredictor
from ..runtime.predictors.parsing import ParsePredictor
from ..runtime.predictors.spans import SpanPredictor
from .backend_selection import AutoBackend

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerFast

    from ..modeling_fofe import FOFEHeadModel

_PREDICTOR_CLASSES: dict[type, type[Predictor[Backend]]] = {
    SpanHead: SpanPredictor,
    LinkHead: LinkPredictor,
    RelationHead: RelationPredictor,
    PronounHead: PronounPredictor,
    ParserHead: ParsePredictor,
    TokenHead: TagPredictor,
    SequenceHead: ClassPredictor,
}


def create_predictor(
    model: "FOFEHeadModel", tokenizer: "PreTrainedTokenizerFast", backend: str | None = None
) -> Predictor[Backend]:
    """Return the predictor for the model's head; `backend` overrides `model.backend`."""
    model_backend = AutoBackend(model, tokenizer, backend)
    if model.head_class is NextTokenHead:
        return LikelihoodPredictor(model_backend, tokenizer)
    if model.head_class not in _PREDICTOR_CLASSES:
        raise InputError("a pretrained encoder predicts nothing; pass it to fofe train as --init")
    return _PREDICTOR_CLASSES[model.head_class](model_backend)
