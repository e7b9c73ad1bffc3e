"""Taggers trained as in the token-classification examples of transformers, and their pipeline."""

import json
import runpy
from random import Random

import evaluate
import pytest
import torch
from datasets import Dataset
from seqeval.metrics import f1_score
from support import ROOT, generate_documents, run_python
from transformers import AutoConfig, AutoModelForTokenClassification, AutoTokenizer, pipeline

from fofe_hf import (
    FOFEForDependencyParsing,
    FOFEForTokenClassification,
    FOFEForTokenSpanClassification,
)
from fofe_hf.data import SpanCollator

RECIPE_PATH = ROOT / "tests/scripts/tagging_recipe.py"
train_tagger = runpy.run_path(RECIPE_PATH)["train_tagger"]

TEXT = "Jean-Luc Qwyzzle left the U.S. for New York, Oslo."
ENTITIES = [("Jean-Luc Qwyzzle", "PER"), ("U.S.", "LOC"), ("New York", "LOC"), ("Oslo", "LOC")]
NAMES = {
    "PER": ["Ada Lovelace", "Jean-Luc Qwyzzle", "Grace"],
    "LOC": ["U.S.", "New York", "Oslo"],
}
TEMPLATES = ["PER left the LOC for LOC , LOC .", "it rained in LOC .", "PER left ."]


def build_rows(count=64):
    random = Random(0)
    rows = []
    for _ in range(count):
        pairs = []
        for word in random.choice(TEMPLATES).split():
            if word in NAMES:
                first, *others = random.choice(NAMES[word]).split()
                pairs += [(first, f"B-{word}"), *((other, f"I-{word}") for other in others)]
            else:
                pairs.append((word, "O"))
        tokens, tags = map(list, zip(*pairs, strict=True))
        rows.append({"tokens": tokens, "ner_tags": tags})
    return rows


def assert_whole_entities(entities):
    assert [(entity["word"], entity["entity_group"]) for entity in entities] == ENTITIES
    assert all(TEXT[entity["start"] : entity["end"]] == entity["word"] for entity in entities)


def name_labels(*labels):
    return {"id2label": dict(enumerate(labels))}


@pytest.fixture(scope="module")
def tagger_directory(trained, tmp_path_factory):
    directory = tmp_path_factory.mktemp("tagger")
    assert train_tagger(trained("ner"), build_rows(), directory) == 1
    return directory


# The "ner" checkpoint has four labels: O, LOC, ORG and PER.
@pytest.mark.parametrize(
    ("task", "options", "expected_class"),
    [
        ("ner", {}, FOFEForTokenSpanClassification),
        ("ner", {"num_labels": 9}, FOFEForTokenClassification),
        ("ner", {"num_labels": 4}, FOFEForTokenClassification),
        ("ner", {"num_labels": 2, "ignore_mismatched_sizes": True}, FOFEForTokenClassification),
        ("ner", name_labels("O", "B-X", "I-X"), FOFEForTokenClassification),
        ("ner", name_labels("O", "B-X", "I-X", "B-Y"), FOFEForTokenClassification),
        ("ner", name_labels("NOUN", "VERB", "ADJ", "X"), FOFEForTokenClassification),
        ("ner", name_labels("O", "X", "Y"), FOFEForTokenClassification),
        ("ner", name_labels("O", "W", "X", "Y"), FOFEForTokenSpanClassification),
        (
            "ner",
            name_labels("O", "E-MAIL", "X") | {"num_labels": 3, "ignore_mismatched_sizes": True},
            FOFEForTokenSpanClassification,
        ),
        ("link", {}, FOFEForTokenSpanClassification),
        ("tag", {"num_labels": 4}, FOFEForTokenClassification),
        ("parse", {}, FOFEForDependencyParsing),
        ("parse", name_labels("O", "B-X", "I-X"), FOFEForTokenClassification),
    ],
)
def test_the_labels_select_the_head(task, options, expected_class, trained):
    model = AutoModelForTokenClassification.from_pretrained(trained(task), **options)
    assert type(model) is expected_class
    assert model.config.id2label == options.get("id2label", model.config.id2label)
    assert model.config.label2id == {name: index for index, name in model.config.id2label.items()}


def test_a_new_tagger_learns_transitions_and_a_saved_one_keeps_its_shape(tagger_directory, trained):
    new_tagger = AutoModelForTokenClassification.from_pretrained(tagger_directory)
    assert new_tagger.head.transitions.weight.any()
    assert AutoModelForTokenClassification.from_pretrained(trained("tag")).head.transitions is None


def test_labels_set_on_a_loaded_config_select_a_tagger(trained):
    config = AutoConfig.from_pretrained(trained("ner"))
    config.id2label = dict(enumerate(["O", "B-X", "I-X", "B-Y"]))
    model = AutoModelForTokenClassification.from_pretrained(trained("ner"), config=config)
    assert type(model) is FOFEForTokenClassification


def test_a_span_checkpoint_with_a_type_that_looks_like_a_tag_stays_a_span_model(trained, tmp_path):
    labels = name_labels("O", "B-cell") | {"ignore_mismatched_sizes": True}
    FOFEForTokenSpanClassification.from_pretrained(trained("ner"), **labels).save_pretrained(
        tmp_path
    )
    model = AutoModelForTokenClassification.from_pretrained(tmp_path)
    assert type(model) is FOFEForTokenSpanClassification


def test_each_head_rejects_the_targets_of_the_other(trained):
    span_model = AutoModelForTokenClassification.from_pretrained(trained("ner"))
    tagger = AutoModelForTokenClassification.from_pretrained(trained("ner"), num_labels=4)
    tokenizer = AutoTokenizer.from_pretrained(trained("ner"))
    batch = SpanCollator(tokenizer, span_model.config)(generate_documents("ner", 2))
    with pytest.raises(ValueError, match="ignore_mismatched_sizes"):
        tagger(**batch)
    with pytest.raises(ValueError, match="num_labels"):
        span_model(batch["input_ids"], labels=batch["labels"])


@pytest.mark.parametrize("strategy", [None, "simple", "first"])
def test_the_pipeline_gives_whole_entities(strategy, tagger_directory):
    predict = pipeline("ner", model=tagger_directory, aggregation_strategy=strategy)
    assert_whole_entities(json.loads(json.dumps(predict(TEXT))))
    assert predict(["", " "]) == [[], []]


def test_the_pipeline_options(tagger_directory):
    predict = pipeline("token-classification", model=tagger_directory)
    words = predict(["Grace", "left", "the", "U.S."], is_split_into_words=True)[0]
    assert [entity["word"] for entity in words] == ["Grace", "U.S."]
    tags = predict("it rained in New York .", aggregation_strategy="none", ignore_labels=[])
    assert [word["entity"] for word in tags] == ["O", "O", "O", "B-LOC", "I-LOC", "O"]
    assert [entity["word"] for entity in predict(TEXT, ignore_labels=["O", "LOC"])] == [
        "Jean-Luc Qwyzzle"
    ]
    with pytest.raises(ValueError, match="aggregation_strategy is 'mean'"):
        predict(TEXT, aggregation_strategy="mean")


def test_labelling_every_token_gives_the_same_entities(trained, tmp_path):
    assert train_tagger(trained("ner"), build_rows(), tmp_path, label_all_tokens=True) == 1
    assert_whole_entities(pipeline("ner", model=tmp_path)(TEXT))


def test_unlabelled_words_add_no_loss_unless_they_are_parts_of_a_labelled_word(tagger_directory):
    model = AutoModelForTokenClassification.from_pretrained(tagger_directory)
    tokenizer = AutoTokenizer.from_pretrained(tagger_directory)
    inputs = tokenizer("Oslo-Bergen left", return_tensors="pt")
    label2id = model.config.label2id
    labels = torch.tensor([[label2id["B-LOC"], -100, -100, -100]])
    output = model.train()(**inputs, labels=labels)
    targets = [label2id[tag] for tag in ("B-LOC", "I-LOC", "I-LOC")]
    expected = -output.logits[0].log_softmax(1)[range(3), targets].sum()
    torch.testing.assert_close(output.loss, expected)


class EntityF1(evaluate.Metric):
    """seqeval's F1, which `evaluate.load` would download."""

    def _info(self):
        features = Dataset.from_dict({"predictions": [["O"]], "references": [["O"]]}).features
        return evaluate.MetricInfo(description="", citation="", features=features)

    def _compute(self, predictions, references):
        return {"f1": f1_score(references, predictions)}


def test_the_evaluator_scores_a_tagger(tagger_directory):
    evaluator = evaluate.evaluator("token-classification")
    scores = evaluator.compute(
        str(tagger_directory), Dataset.from_list(build_rows()), metric=EntityF1()
    )
    assert scores["f1"] == 1


def test_as_remote_code_a_span_checkpoint_switches_heads(trained, tmp_path):
    checkpoint = tmp_path / "checkpoint"
    AutoModelForTokenClassification.from_pretrained(trained("ner")).save_pretrained(checkpoint)
    AutoTokenizer.from_pretrained(trained("ner")).save_pretrained(checkpoint)
    arguments = [checkpoint, json.dumps(build_rows()), tmp_path / "tagger", TEXT]
    result = json.loads(run_python(RECIPE_PATH, *arguments, cwd=tmp_path).splitlines()[-1])
    assert result["class_names"] == [
        "FOFEForTokenSpanClassification",
        "FOFEForSequenceClassification",
    ]
    assert result["f1"] == 1
    assert_whole_entities(result["entities"])
