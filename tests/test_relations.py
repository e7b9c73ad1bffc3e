import json
from dataclasses import replace
from random import Random

import evaluate
import pytest
import torch
from sklearn.metrics import f1_score
from support import create_untrained_model, generate_documents, write_jsonl
from transformers import AutoModelForTokenClassification, pipeline

from fofe_hf import FOFEForRelationExtraction, fofe_encode, metrics
from fofe_hf.core.document import join_documents
from fofe_hf.core.tokenization import Aligner
from fofe_hf.data import InputError, Relation, read_documents
from fofe_hf.tasks.passages import cut_documents
from fofe_hf.training import train

TEXT = "Acme hired Ada."
ENTITIES = [
    {"id": 7, "start": 0, "end": 4, "label": "ORG"},
    {"id": 3, "start": 11, "end": 14, "label": "PER"},
]
DOCCANO = [
    {
        "id": entity["id"],
        "start_offset": entity["start"],
        "end_offset": entity["end"],
        "label": entity["label"],
    }
    for entity in ENTITIES
]
LABEL_STUDIO = [
    {
        "id": f"x{entity['id']}",
        "value": {"start": entity["start"], "end": entity["end"], "labels": [entity["label"]]},
    }
    for entity in ENTITIES
]
LABEL_STUDIO += [
    {"type": "relation", "from_id": "x7", "to_id": "x3", "direction": "left", "labels": ["at"]}
]
PRODIGY_RELATION = {
    "head_span": ENTITIES[1],
    "child_span": ENTITIES[0],
    "head": 2,
    "child": 0,
    "label": "at",
}
RECORDS = [
    {"text": TEXT, "entities": ENTITIES, "relations": [{"head": 1, "tail": 0, "label": "at"}]},
    {
        "text": TEXT,
        "entities": [[0, 5, "ORG"], [11, 14, "PER"]],
        "relations": [[[11, 14], [0, 5], "at"]],
    },
    {"text": TEXT, "entities": DOCCANO, "relations": [{"from_id": 3, "to_id": 7, "type": "at"}]},
    {"text": TEXT, "spans": ENTITIES, "relations": [PRODIGY_RELATION], "answer": "accept"},
    {"data": {"text": TEXT}, "annotations": [{"result": LABEL_STUDIO}]},
    {
        "tokens": ["Acme", "hired", "Ada"],
        "ner_tags": ["B-ORG", "O", "B-PER"],
        "relations": [[1, 0, "at"]],
    },
    {"sentence": "<e1>Acme</e1> hired <e2>Ada</e2>.", "relation": "at(e2,e1)"},
]
FILES = [{"a.jsonl": json.dumps(record)} for record in RECORDS] + [
    {"a.txt": '1\t"<e1>Acme</e1> hired <e2>Ada</e2>."\r\nat(e2,e1)\r\nComment: none\r\n\r\n'},
    {"a.csv": "sentence,relation\n<e2>Acme</e2> hired <e1>Ada</e1>.,at\n"},
    {"a.txt": TEXT, "a.ann": "R1\tat Arg1:T2 Arg2:T1\nT1\tORG 0 4\tAcme\nT2\tPER 11 14\tAda\n"},
]


def to_triples(relations):
    return [
        (relation["head"]["word"], relation["label"], relation["tail"]["word"])
        for relation in relations
    ]


@pytest.fixture(scope="module")
def relate(trained):
    return pipeline("relation-extraction", model=trained("relation"))


@pytest.mark.parametrize("files", FILES)
def test_every_format_yields_the_same_relation(files, tmp_path):
    for name, content in files.items():
        (tmp_path / name).write_text(content, newline="")
    [document] = read_documents(tmp_path, annotation="relations")
    assert document.text.startswith("Acme hired Ada")
    assert document.relations == [Relation(head=(11, 14), tail=(0, 4), label="at")]
    mentions = read_documents(tmp_path)[0].mentions
    assert [(mention.start, mention.end) for mention in mentions] == [(0, 4), (11, 14)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (json.dumps(RECORDS[0]).replace('"head": 1', '"head": 2'), "head of the relation"),
        (json.dumps(RECORDS[0]).replace(', "label": "at"', ""), "a tail and a label"),
        ('1\t"<e1>Acme hired <e2>Ada</e2>."\nOther\n', "once each"),
        ("Acme hired Ada in the spring.\n", "expected an id and a sentence"),
    ],
)
def test_invalid_relation_is_reported_with_its_line(content, message, tmp_path):
    (tmp_path / "a.txt").write_text(content)
    with pytest.raises(InputError, match=f"a.txt:1: .*{message}"):
        read_documents(tmp_path / "a.txt", annotation="relations")


def test_pair_features_are_the_fofe_codes_of_the_three_contexts():
    model, tokenizer = create_untrained_model(
        FOFEForRelationExtraction, pair_alphas=[0.6], relation_labels=["a"]
    )
    classifier_inputs = []
    size = model.config.hidden_size
    model.head.pairs.classifier.register_forward_pre_hook(
        lambda _, inputs: classifier_inputs.append(inputs[0])
    )
    inputs = tokenizer("some more words come here . " * 2, return_tensors="pt")
    model(**inputs, pairs=torch.tensor([[[2, 4, 8, 9], [2, 6, 3, 4]]]))
    states = model.fofe(**inputs).last_hidden_state[0]
    parts = [states[:2], states[4:8], states[4:8].flip(0), states[9:].flip(0)]
    expected = torch.cat([0.8 * fofe_encode(part, 0.6)[-1] for part in parts])
    torch.testing.assert_close(classifier_inputs[0][0, -4 * size :], expected)
    assert not classifier_inputs[0][1, -3 * size : -size].any()


def test_pipeline_accepts_raw_text_or_input_mentions(relate):
    text = "Acme hired Alan Turing today."
    [relation] = relate(text)
    assert to_triples([relation]) == [("Alan Turing", "works_for", "Acme")]
    assert relation["tail"] == {"entity_group": "ORG", "word": "Acme", "start": 0, "end": 4}
    predictions = relate([text, text, ""], mentions=[[(11, 22), (0, 4)], [(0, 4)], []])
    assert list(map(to_triples, predictions)) == [to_triples([relation]), [], []]
    assert json.loads(json.dumps(predictions)) == predictions


def test_relations_are_found_anywhere_in_a_long_text(relate):
    filler = "it rained and it rained again .\n"
    for count in (155, 156, 400):
        text = filler * count + "Grace Hopper was born in Oslo .\n" + filler * 3
        [relation] = relate(text)
        assert to_triples([relation]) == [("Grace Hopper", "from", "Oslo")]
        assert relation["head"]["start"] == count * len(filler)


def test_long_documents_are_split_between_relations(relate):
    document = join_documents(generate_documents("relation", 300), " ")
    parts = cut_documents([document], Aligner(relate.tokenizer))
    assert len(parts) > 3
    assert join_documents(parts, "").relations == document.relations


def test_predict_and_evaluate_reproduce_the_gold_relations(trained, fofe, tmp_path):
    gold = generate_documents("relation", 40, 5)
    flags = ["--model", trained("relation")]
    data = write_jsonl(tmp_path / "gold.jsonl", gold)
    for extra_flags in ([], ["--given-mentions"]):
        assert (
            fofe("predict", *flags, "--input", data, "--output", tmp_path / "out", *extra_flags)[0]
            == 0
        )
        predictions = read_documents(tmp_path / "out", annotation="relations")
        assert [document.relations for document in predictions] == [
            document.relations for document in gold
        ]
    renamed = ["--rename-labels", "from=born"]
    scores = json.loads(fofe("evaluate", *flags, "--data", data, "--json", *renamed)[1])
    assert scores["macro_f1"] == scores["end_to_end_f1"] == 1
    assert list(scores["labels"]) == ["born", "works_for"]
    assert "\n  works_for(José, Acme)\n" in fofe("predict", *flags, "Acme hired José today.")[1]
    _, loading_info = AutoModelForTokenClassification.from_pretrained(
        trained("relation"), output_loading_info=True
    )
    assert not any(loading_info.values())


def test_fine_tuning_keeps_existing_relation_labels_and_adds_new_ones(trained, tmp_path):
    data = [
        replace(
            document, relations=[relation._replace(label="a") for relation in document.relations]
        )
        for document in generate_documents("relation", 60)
    ]
    options = {"init": trained("relation"), "max_steps": 1, "learning_rate": 0.0}
    result = train("relation", data, output=tmp_path, **options)
    assert result.model.config.relation_labels == ["from", "works_for", "a"]
    relations = pipeline("relation-extraction", model=tmp_path)("Acme hired José today.")
    assert to_triples(relations) == [("José", "works_for", "Acme")]


@pytest.mark.parametrize("seed", range(5))
def test_macro_f1_counts_a_reversed_relation_as_a_false_positive_and_a_false_negative(seed):
    random = Random(seed)

    def generate_sentences(labels):
        """Return each sentence's (label, is_reversed); the label "O" means no relation."""
        return [("a", False)] + [(random.choice(labels), random.random() < 0.5) for _ in range(59)]

    def to_relations(sentence):
        label, is_reversed = sentence
        head, tail = [(2, 3), (0, 1)] if is_reversed else [(0, 1), (2, 3)]
        return [] if label == "O" else [{"head": head, "tail": tail, "label": label}]

    def to_labels_per_direction(sentences):
        return [
            label if is_reversed == direction else "O"
            for label, is_reversed in sentences
            for direction in (False, True)
        ]

    predicted = generate_sentences("abcdO")
    gold = generate_sentences("abcO")
    scores = evaluate.load(metrics.RELATION_F1).compute(
        predictions=list(map(to_relations, predicted)), references=list(map(to_relations, gold))
    )
    expected = f1_score(
        to_labels_per_direction(gold),
        to_labels_per_direction(predicted),
        labels=list("abc"),
        average="macro",
    )
    assert scores["macro_f1"] == pytest.approx(expected)
