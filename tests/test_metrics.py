import collections.abc
from random import Random

import evaluate
import numpy as np
import pytest
from seqeval import metrics as seqeval

from fofe_hf.data import Document, Mention
from fofe_hf.data.tags import tags_to_spans
from fofe_hf.metrics import (
    LABEL_ACCURACY,
    LINK_F1,
    SPAN_F1,
    label_scores,
    link_scores,
    regression_scores,
    span_scores,
)
from fofe_hf.tasks.ner import compute_mention_scores


@pytest.mark.parametrize("prefixes", ["BI", "BIES"])
def test_span_scores_equal_seqeval_on_random_tags(prefixes):
    random = Random(0)
    tags = ["O"] * 3 + [f"{prefix}-{label}" for prefix in prefixes for label in ("X", "Y-Z")]
    for _ in range(20):
        gold = [random.choices(tags, k=random.randint(1, 12)) for _ in range(20)]
        predicted = [
            [random.choice([tag, tag, random.choice(tags)]) for tag in row] for row in gold
        ]
        scores = span_scores(map(tags_to_spans, predicted), map(tags_to_spans, gold))
        report = seqeval.classification_report(gold, predicted, output_dict=True)
        for name, actual in [("micro avg", scores), *scores["labels"].items()]:
            fields = [actual[field] for field in ("precision", "recall", "f1", "support")]
            assert fields == pytest.approx(list(report[name].values()))


def test_inner_mentions_are_scored_separately():
    outer = Mention(0, 12, "ORG")
    inner = Mention(8, 12, "LOC")
    spurious = Mention(0, 4, "LOC")
    gold = Document("", "Bank of Oslo", [outer, inner])
    scores = compute_mention_scores([Document("", gold.text, [outer, inner, spurious])], [gold])
    assert scores["f1"] == 0.8
    assert (scores["inner"]["precision"], scores["inner"]["recall"]) == (0.5, 1)


def test_predictions_in_unlabelled_text_are_not_scored():
    gold = Document("", "Oslo New York", [Mention(0, 4, "LOC")], unlabelled=[(5, 8), (9, 13)])
    predicted = Document("", gold.text, [Mention(0, 4, "LOC"), Mention(5, 13, "LOC")])
    assert compute_mention_scores([predicted], [gold])["f1"] == 1


def test_label_and_regression_scores_match_known_values():
    scores = label_scores([["a", "b"], [], ["a"]], [["b", "a"], ["b"], ["b"]])
    assert (scores["accuracy"], scores["precision"], scores["recall"]) == (1 / 3, 2 / 3, 0.5)
    predicted = [1.0, 2.0, 4.0]
    gold = [1.0, 3.0, 3.5]
    expected = {"mse": 1.25 / 3, "pearson": np.corrcoef(predicted, gold)[0, 1]}
    assert regression_scores(predicted, gold) == pytest.approx(expected)


def test_evaluate_modules_accept_pipeline_output(ner):
    predictions = ner(["Ada Lovelace was born in London.", "it rained"])
    references = [[{"start": 0, "end": 12, "label": "PER"}], []]
    scores = evaluate.load(SPAN_F1).compute(predictions=predictions, references=references)
    assert (scores["precision"], scores["recall"]) == (0.5, 1)
    for predicted, gold in [(["a", "b"], ["a", "a"]), ([[1], [1, 2]], [[1], [2]])]:
        scores = evaluate.load(LABEL_ACCURACY).compute(predictions=predicted, references=gold)
        assert scores["accuracy"] == 0.5


@pytest.mark.parametrize("seed", range(15))
def test_link_scores_equal_neleval(seed, monkeypatch):
    monkeypatch.setattr(collections, "Sequence", collections.abc.Sequence, raising=False)
    monkeypatch.setattr(np, "int", int, raising=False)
    from neleval.annotation import Annotation
    from neleval.configs import get_measure

    random = Random(seed)
    ids = ["E1", "E2", "E3", "NIL1", "NIL2", "NIL3"]

    def generate_spans():
        starts = random.sample(range(9), 6)
        return [(start, start + 2, random.choice("AAB"), random.choice(ids)) for start in starts]

    def to_annotations(documents):
        return [
            Annotation.from_string(f"d{index}\t{start}\t{end - 1}\t{link}\t1.0\t{label}")
            for index, spans in enumerate(documents)
            for start, end, label, link in spans
        ]

    predictions = [generate_spans() for _ in range(4)]
    references = [generate_spans() for _ in range(4)]
    measures = {"nerc": "strong_typed_mention_match", "nerlc": "strong_typed_all_match"}
    measures |= {"ceafmc": "typed_mention_ceaf", "f1": "strong_all_match"}
    scores = link_scores(predictions, references)
    for name, measure in measures.items():
        counts = get_measure(measure).contingency(
            to_annotations(predictions), to_annotations(references)
        )
        correct_predictions, _, correct_references, _ = counts
        expected_f1 = (correct_predictions + correct_references) / sum(counts)
        assert scores[name] == pytest.approx(expected_f1)


def test_link_module_accepts_pipeline_entities():
    predicted = [{"start": 0, "end": 4, "entity_group": "LOC", "kb_id": "L1", "link_score": 1.0}]
    predicted += [
        {"start": 5, "end": 8, "entity_group": "PER", "kb_id": None, "nil_cluster": "NIL3"}
    ]
    gold = [
        {"start": 0, "end": 4, "label": "LOC", "kb_id": "L2"},
        {"start": 5, "end": 8, "label": "PER"},
    ]
    scores = evaluate.load(LINK_F1).compute(predictions=[predicted], references=[gold])
    assert (scores["nerc"], scores["nerlc"], scores["ceafmc"]) == (1, 0.5, 1)
