"""Pipelines run in the CPU engine where they can, with the results of torch."""

import pickle

import numpy as np
import pytest
import torch
from datasets import Dataset, Features
from support import create_untrained_model, generate_documents
from torch.nn.utils import prune
from transformers import pipeline

from fofe_hf import FOFEForTokenSpanClassification, default_model
from fofe_hf.core.serialization import document_to_dict
from fofe_hf.data import ENTITIES_FEATURE
from fofe_hf.inference.predictors import create_predictor
from fofe_hf.runtime.engine.encoder import Encoder
from fofe_hf.tasks.registry import load_task_model

SENTENCE = "Ada Lovelace was born in London."


def approximate(value):
    """Return a nested result in which floats compare within rounding."""
    if isinstance(value, dict):
        return {key: approximate(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(approximate, value))
    return pytest.approx(value, abs=1e-4) if isinstance(value, float) else value


@pytest.mark.parametrize("task", ["ner", "link", "relation", "tag", "classify", "pronoun", "parse"])
def test_every_head_runs_on_the_engine_and_equals_torch(task, trained):
    _, model, tokenizer = load_task_model(trained(task))
    documents = generate_documents(task, 30, seed=5)
    in_torch = create_predictor(model, tokenizer, "torch")
    in_torch.backend.use_reduced_precision = False
    expected = list(map(document_to_dict, in_torch(documents)))

    in_engine = create_predictor(model, tokenizer, "onnx")
    in_engine.backend.use_reduced_precision = False
    model.fofe.layers[0].forward = None  # The torch encoder must not run.
    assert list(map(document_to_dict, in_engine(documents))) == approximate(expected)


@pytest.mark.parametrize(
    ("task", "name"), [("link", "entity-linking"), ("relation", "relation-extraction")]
)
def test_each_text_is_encoded_once(task, name, trained, monkeypatch):
    predict = pipeline(name, trained(task), device="cpu")
    assert predict(SENTENCE)
    row_counts = []
    encode_batches = Encoder.encode_batches

    def count_rows(encoder, token_ids, layout):
        row_counts.append(len(layout.row_offsets) - 1)
        return encode_batches(encoder, token_ids, layout)

    monkeypatch.setattr(Encoder, "encode_batches", count_rows)
    assert all(predict([SENTENCE, "Acme hired Alan Turing today ."]))
    assert row_counts == [2]


def test_the_engine_tokenizes_as_the_aligner_does(ner):
    texts = [SENTENCE, "", "Zq7\xadx9 Jose\u0301 \ud800\n\n鲁迅", "a\U00010400b \u200d", " "]
    assert ner.backend.tokenize_texts(texts) == ner.backend.aligner.tokenize_batch(texts)


def test_int8_finds_the_entities_of_float32_in_any_batch(monkeypatch):
    texts = [document.text for document in generate_documents("ner", 40)]
    exact = pipeline("ner", default_model(), dtype="float32", backend="torch")(texts, threshold=0.3)
    ner = pipeline("ner", default_model(), device="cpu")
    assert ner.backend.get_engine()
    batched = ner(texts * 40)
    for entities, expected in zip(batched, exact, strict=False):
        scores = {(entity["start"], entity["end"]): entity["score"] for entity in entities}
        for entity in (entity for entity in expected if entity["score"] > 0.8):
            assert scores[entity["start"], entity["end"]] == pytest.approx(
                entity["score"], abs=0.05
            )
    assert list(map(ner, texts)) == batched[:40]
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    assert pickle.loads(pickle.dumps(ner))(texts * 40) == batched


def test_the_engine_follows_the_weights(trained):
    ner = pipeline("ner", trained("ner"), backend="onnx")
    assert ner(SENTENCE)
    bias = ner.model.head.classifier[-1].bias
    bias.grad = -(torch.arange(len(bias)) == 0).float()
    ner.model.train()
    torch.optim.AdamW([bias], lr=100, weight_decay=0, fused=True).step()
    ner.model.eval()
    assert not ner(SENTENCE)
    with torch.no_grad():
        bias[0] -= 100
    with torch.inference_mode():
        assert ner(SENTENCE)
    ner.model.head.proposer.load_state_dict({"bias": -99 * torch.ones(3)}, False, assign=True)
    assert not ner(SENTENCE)


def test_an_unsupported_model_runs_in_torch():
    model, tokenizer = create_untrained_model(FOFEForTokenSpanClassification, "paper")
    assert pipeline("ner", model, tokenizer=tokenizer)("Oslo", threshold=0)
    with pytest.raises(ValueError, match="paper"):
        pipeline("ner", model, tokenizer=tokenizer, backend="onnx")("Oslo")


def test_a_pruned_model_runs_in_torch(trained):
    ner = pipeline("ner", trained("ner"), dtype="float32")
    expected = ner(SENTENCE)
    prune.identity(ner.model.fofe.layers[0].gates, "weight")
    assert ner.backend.get_engine() is None
    assert ner(SENTENCE) == approximate(expected)


@pytest.mark.parametrize("options", [{}, {"top_k": None}, {"function_to_apply": "none"}])
def test_a_classifier_scores_a_list_as_it_scores_a_stream(trained, options):
    classify = pipeline("text-classification", trained("classify"), device="cpu")
    texts = [SENTENCE, "it rained again .", ""]
    expected = list(classify((text for text in texts), **options))
    assert classify(texts, batch_size=2, **options) == approximate(expected)


def test_dataset_map_accepts_a_first_batch_without_entities(ner):
    dataset = Dataset.from_dict({"text": ["it rained ."] * 1000 + [SENTENCE]})
    features = Features({**dataset.features, "entities": ENTITIES_FEATURE})
    tagged = dataset.map(
        lambda rows: {"entities": ner(rows["text"])}, batched=True, features=features
    )
    assert np.flatnonzero(list(map(len, tagged["entities"]))).tolist() == [1000]
    assert tagged[1000]["entities"] == approximate(ner(SENTENCE))
