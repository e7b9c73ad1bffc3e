import json
import logging
import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import datasets
import evaluate
import pandas as pd
import pytest
from datasets import Dataset
from support import generate_documents, get_words_and_labels, run_python
from transformers import pipeline
from transformers.pipelines.pt_utils import KeyDataset

import fofe_hf

ADA, OSLO = ("Ada Lovelace", "PER"), ("Oslo", "LOC")


def test_entities_are_plain_values(ner):
    entities = json.loads(json.dumps(ner("Ada Lovelace was born in London.")))
    assert 0.5 < entities[0].pop("score") <= 1
    assert entities[0] == {"entity_group": "PER", "word": "Ada Lovelace", "start": 0, "end": 12}
    assert get_words_and_labels(entities) == [ADA, ("London", "LOC")]


def test_nothing_is_truncated(ner):
    filler = "some more words come here . " * 900
    (entity,) = ner(filler + "Ada Lovelace left.")
    assert (entity["start"], entity["end"]) == (len(filler), len(filler) + 12)


def test_each_input_gets_one_result_in_order(ner):
    texts, expected = ["", " \n", "Oslo", "Ada Lovelace left"], [[], [], [OSLO], [ADA]]
    data = Dataset.from_dict({"text": texts})
    for inputs in (texts, tuple(texts), iter(texts), data["text"], KeyDataset(data, "text")):
        assert list(map(get_words_and_labels, ner(inputs))) == expected
    assert ner([]) == ner("") == []


def test_split_words_need_the_flag(ner):
    words = ["Ada", "Lovelace", "left"]
    assert list(map(get_words_and_labels, ner([words], is_split_into_words=True))) == [[ADA]]
    assert list(map(get_words_and_labels, ner(words, is_split_into_words=True))) == [[ADA]]
    with pytest.raises(TypeError, match="is_split_into_words"):
        ner([words])
    with pytest.raises(TypeError, match="NoneType"):
        ner(None)


def test_results_depend_on_neither_the_batch_nor_the_thread(ner):
    texts = [d.text + " Zq" * (i % 3 * 30) for i, d in enumerate(generate_documents("ner", 40, 5))]
    together = ner(texts)
    ner.model.train().eval()
    with ThreadPoolExecutor(4) as pool:
        alone = list(pool.map(ner, texts))
    assert any(together)
    for actual, expected in zip(together, alone, strict=True):
        assert actual == [pytest.approx(entity, abs=1e-5) for entity in expected]


@pytest.mark.parametrize(
    "before", ["😀👩‍👩‍👧 .", "\u200b\ufeff", "it rained .\r\n\r\n", "  ", "\ud83d ."]
)
def test_offsets_are_into_the_callers_string(ner, before):
    text = before + "Jose\u0301  was born in İzmir\u200b."
    entities = ner(text)
    assert get_words_and_labels(entities)[-2:] == [("Jose\u0301", "PER"), ("İzmir", "LOC")]
    assert all(text[entity["start"] : entity["end"]] == entity["word"] for entity in entities)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("They went to Oslo, Bergen.", [OSLO, ("Bergen", "LOC")]),
        ("Oslo's port is busy.", [OSLO]),
        ("Oslo\u2019s port is busy.", [OSLO]),
        ("the Oslo-based firm grew.", [OSLO]),
        ("Ada Lovelace", [ADA]),
        ("Ada Lovelace left Oslo", [ADA, OSLO]),
        ("ADA LOVELACE WAS BORN IN OSLO", [("ADA LOVELACE", "PER"), ("OSLO", "LOC")]),
        ("ada lovelace was born in oslo", [("ada lovelace", "PER"), ("oslo", "LOC")]),
        ("鲁迅在北京工作", [("鲁迅", "PER"), ("北京", "LOC")]),
    ],
)
def test_raw_text_after_training_on_split_words(ner, text, expected):
    assert get_words_and_labels(ner(text)) == expected


def test_a_pickled_pipeline_works(ner):
    text = "[PAD] Ada Lovelace left [UNK]"
    assert pickle.loads(pickle.dumps(ner))(text) == ner(text) != []


def test_float32_gives_nearly_the_same(ner, trained):
    texts = [document.text for document in generate_documents("ner", 40, 5)]
    exact = pipeline("ner", model=trained("ner"), dtype="float32", device="cpu")
    assert not exact.backend.use_reduced_precision
    for actual, expected in zip(ner(texts), exact(texts), strict=True):
        assert actual == [pytest.approx(entity, abs=0.03) for entity in expected]
    assert ner.model.dtype == exact.model.dtype


def test_options(ner):
    text = "Ada Lovelace was born in Oslo."
    assert get_words_and_labels(
        ner(text, ignore_labels=["PER"], aggregation_strategy="simple")
    ) == [OSLO]
    scores = [entity["score"] for entity in ner(text, ignore_labels=[])]
    assert len(ner(text, threshold=sum(scores) / 2)) == len(scores) - 1 == 1
    assert get_words_and_labels(ner(text, ignore_labels="PER")) == [OSLO]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"treshold": 0.9}, TypeError, "no option 'treshold'.*threshold"),
        ({"labels": ["PER"]}, TypeError, "no option 'labels'"),
        ({"threshold": 80}, ValueError, "threshold is 80"),
        ({"threshold": "0.5"}, ValueError, "threshold is '0.5'"),
        ({"threshold": float("nan")}, ValueError, "threshold is nan"),
        ({"decoding": "none"}, ValueError, "decoding is 'none'"),
        ({"nested": "false"}, ValueError, "nested is 'false'"),
    ],
)
def test_invalid_options_raise_when_building_and_when_calling(ner, options, error, message):
    with pytest.raises(error, match=message):
        ner("", **options)
    with pytest.raises(error, match=message):
        pipeline("ner", model=ner.model, tokenizer=ner.tokenizer, **options)


def test_backend_applies_to_one_pipeline_and_model_backend_is_the_default(trained):
    default = pipeline("ner", trained("ner"), device="cpu")
    shared = {"model": default.model, "tokenizer": default.tokenizer, "device": "cpu"}
    in_torch = pipeline("ner", backend="torch", **shared)
    assert default.model.backend == "auto"
    assert default.backend.get_engine() and not in_torch.backend.get_engine()
    default.model.backend = "torch"
    assert not default.backend.get_engine()
    assert pipeline("ner", backend="onnx", **shared).backend.get_engine()
    with pytest.raises(ValueError, match="backend is 'tf'"):
        pipeline("ner", backend="tf", **shared)


def test_a_table_is_rejected_and_its_column_is_accepted(ner):
    table = pd.DataFrame({"Oslo": ["Ada Lovelace left"]}, index=[7])
    with pytest.raises(TypeError, match="DataFrame; pass one of its columns"):
        ner(table)
    assert list(map(get_words_and_labels, ner(table["Oslo"]))) == [[ADA]]


@pytest.mark.parametrize("character", ["\u00ad", "\u2060", "\u200d", "\u200e", "\ufeff"])
def test_format_characters_do_not_split_words(ner, trained, character):
    plain = "Ada Lovelace was born in London."
    text = "_Ada Love_lace_ was bo_rn in Lon__don_.".replace("_", character)
    entities = ner(text)
    assert get_words_and_labels(entities) == [(text[1:14], "PER"), (text[29:37], "LOC")]
    assert [entity["score"] for entity in entities] == [entity["score"] for entity in ner(plain)]
    link = pipeline("entity-linking", trained("link"))
    assert [entity["kb_id"] for entity in link(text)] == ["P1", "L3"]
    (words,) = pipeline("dependency-parsing", trained("parse"))(text)
    assert [word["word"].replace(character, "") for word in words] == [*plain[:-1].split(), "."]


def test_a_zero_width_space_separates_words(ner):
    assert get_words_and_labels(ner("They went to\u200bOslo\u200b, Bergen.")) == [
        OSLO,
        ("Bergen", "LOC"),
    ]


def test_an_unseen_script_is_reported_once(ner, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("fofe_hf"), "propagate", True)
    monkeypatch.setattr(logging.getLogger("fofe_hf"), "handlers", [])
    english = pipeline("ner", fofe_hf.default_model(), backend="torch")
    english(["Ada Lovelace left İzmir 😀.", "Lu Xun (鲁迅) worked in Beijing.", "12:30", ""])
    ner("鲁迅在北京工作")
    assert not caplog.messages
    english(["Oslo", "鲁迅在北京工作。", "北京很大", "Москва большой город"])
    english("上海也很大")
    assert [message.split()[5] for message in caplog.messages] == ["CJK", "Cyrillic"]


def test_the_evaluator_scores_the_span_model(ner):
    class ExactMatch(evaluate.Metric):
        def _info(self):
            tags = datasets.List(datasets.Value("string"))
            features = datasets.Features(predictions=tags, references=tags)
            return evaluate.MetricInfo("", "", features)

        def _compute(self, predictions, references):
            return {"predictions": predictions}

    rows = {"tokens": [["Ada", "Lovelace", "left", "Oslo"]], "ner_tags": [["O"] * 4]}
    result = evaluate.evaluator("token-classification").compute(
        ner.model, Dataset.from_dict(rows), metric=ExactMatch(), tokenizer=ner.tokenizer
    )
    assert result["predictions"] == [["B-PER", "I-PER", "O", "B-LOC"]]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_forked_after_a_call_with_two_threads_does_not_hang(trained):
    script = f"""
import multiprocessing, torch, fofe_hf
from transformers import pipeline
torch.set_num_threads(2)
link = pipeline("entity-linking", {str(trained("link"))!r}, device="cpu")
def count_entities(number):
    texts = [f"Ada Lovelace left Oslo . zq{{number}}x{{index}}" for index in range(2000)]
    return sum(map(len, link(texts)))
expected = count_entities(0)
with multiprocessing.get_context("fork").Pool(2) as pool:
    counts = pool.map_async(count_entities, [0, 1]).get(120)
print(counts[0] == expected > 0)"""
    assert run_python("-c", script, env=os.environ | {"OMP_NUM_THREADS": "2"}) == "True\n"
