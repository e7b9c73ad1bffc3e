"""Exports of annotation tools, and prediction inputs that are easy to misread."""

import json
from pathlib import Path

import pytest
from datasets import Dataset

from fofe_hf.core.errors import Diagnostics
from fofe_hf.data import InputError, read_documents
from fofe_hf.tasks import predict_dataset

ANNOTATIONS = Path(__file__).parent / "cases" / "annotations"
PREDICTION_INPUT = Path(__file__).parent / "cases" / "prediction_input"
TEXT = "Nordic Rail opened a depot in Oslo."
RAIL = ("Nordic Rail", "ORG", None)
OSLO = ("Oslo", "LOC", None)
BERGEN = ("Bergen", "LOC", None)
TROMSO = ("Tromso", "LOC", None)
RAIL_SPAN = {"start": 0, "end": 11}
OSLO_SPAN = {"start": 30, "end": 34}


def get_mentions(document):
    return [
        (document.text[mention.start : mention.end], mention.label, mention.kb_id)
        for mention in document.mentions
    ]


def get_relations(document):
    return [
        (document.text[slice(*item.head)], item.label, document.text[slice(*item.tail)])
        for item in document.relations
    ]


@pytest.mark.parametrize(
    ("name", "expected", "diagnostic_count"),
    [
        ("annotator_emoji.json", [[OSLO]], 1),
        ("annotator_null.json", [[BERGEN], [TROMSO]], 1),
        ("ls_min.json", [[OSLO]], 2),
        ("ls_export.csv", [[OSLO]], 2),
        ("ls_min_two_controls.json", [[RAIL, OSLO]], 0),
        ("ls_taxonomy.json", [[("Nordic Rail", "ORG/Company", None)]], 0),
        ("ls_unlabelled_region.json", [[RAIL]], 1),
        ("ls_skipped.json", [[RAIL]], 1),
        ("ls_export.conll", [[OSLO], [BERGEN], [TROMSO]], 0),
        ("prodigy_span_reject.jsonl", [[OSLO]], 1),
        ("prodigy_binary.jsonl", [[RAIL, OSLO]], 1),
        ("prodigy_link.jsonl", [[("Bergen", "LOC", "L2")]], 0),
        ("corefud_identity.conllu", [[("Saint-Malo", "place", "Saint-Malo_(town)")]], 0),
        ("pubtator_comma_ids.pubtator", [[("Knee and hip pain", "Disease", "D1|D2")]], 0),
        ("presidio.json", [[("Bergen", "GPE", None)]], 0),
        ("webanno.tsv", [[RAIL, ("Oslo", "LOC", "L1")]], 0),
    ],
)
def test_mentions_in_exports(name, expected, diagnostic_count):
    diagnostics = Diagnostics()
    documents = read_documents(ANNOTATIONS / name, diagnostics=diagnostics)
    assert list(map(get_mentions, documents)) == expected
    assert diagnostics.counts.total() == diagnostic_count


@pytest.mark.parametrize("name", ["ls_min.json", "ls_export.csv"])
def test_label_studio_tasks_are_predicted_once(name):
    documents = read_documents(ANNOTATIONS / name, annotation=None)
    assert [document.text for document in documents] == [TEXT, "Ferries sail to Bergen."]


def test_label_studio_bidirectional_relation():
    [document] = read_documents(ANNOTATIONS / "ls_bi.json", annotation="relations")
    expected = [("Nordic Rail", "near", "Oslo"), ("Oslo", "near", "Nordic Rail")]
    assert get_relations(document) == expected


def test_label_studio_region_attributes_are_not_mentions_or_classes():
    results = [
        {"id": "a", "value": RAIL_SPAN | {"labels": ["ORG"]}},
        {"id": "a", "value": RAIL_SPAN | {"choices": ["certain"]}},
        {"id": "b", "value": {"choices": ["business"]}},
    ]
    task = {"data": {"text": TEXT}, "annotations": [{"result": results}]}
    for record in (task, {"task": {"data": {"text": TEXT}}, "result": results}):
        assert get_mentions(read_documents([record])[0]) == [RAIL]
        assert read_documents([record], annotation="label")[0].label == ["business"]


def test_label_studio_flat_classes_and_empty_annotations():
    record = {"text": TEXT, "id": 1, "annotator": 1, "annotation_id": 1}
    [document] = read_documents([record])
    assert (document.mentions, document.annotated) == ([], True)
    [document] = read_documents([record | {"label": {"choices": ["a", "b"]}}], annotation="label")
    assert document.label == ["a", "b"]


def test_prodigy_binary_answers_leave_the_rest_unlabelled():
    [document] = read_documents(ANNOTATIONS / "prodigy_binary.jsonl")
    assert document.unlabelled == [(11, 30), (34, 35)]


def test_prodigy_manual_answers_are_merged_and_complete():
    answer = {"text": TEXT, "_input_hash": 1, "_view_id": "ner_manual", "answer": "accept"}
    records = [
        answer | {"spans": [RAIL_SPAN | {"label": "ORG"}, OSLO_SPAN | {"label": "ORG"}]},
        answer | {"text": "Other", "_input_hash": 2},
        answer | {"spans": [OSLO_SPAN | {"label": "LOC"}]},
    ]
    merged, other = read_documents(records)
    assert (get_mentions(merged), merged.unlabelled, other.text) == ([RAIL, OSLO], [], "Other")


def test_doccano_joined_labels(tmp_path):
    documents = read_documents(ANNOTATIONS / "doccano_multilabel.csv", annotation="label")
    assert [document.label for document in documents] == [["sea", "travel"], ["travel"]]
    (tmp_path / "a.csv").write_text("text,label\na,FOOD#PRICE\nb,FOOD#QUALITY\n")
    documents = read_documents(tmp_path / "a.csv", annotation="label")
    assert [document.label for document in documents] == ["FOOD#PRICE", "FOOD#QUALITY"]


def test_code_points_are_preferred_outside_browser_tools():
    [document] = read_documents([{"text": "😀在北京工作", "entities": [[2, 4, "LOC"]]}])
    assert get_mentions(document) == [("北京", "LOC", None)]


def test_a_comma_inside_one_pubtator_id(tmp_path):
    (tmp_path / "a.pubtator").write_text("1|t|Paris\n1\t0\t5\tParis\tLOC\tParis,_Texas\n")
    assert read_documents(tmp_path / "a.pubtator")[0].mentions[0].kb_id == "Paris,_Texas"


def test_webanno_layers_stacking_subtokens_and_relations(tmp_path):
    lines = [
        "#FORMAT=WebAnno TSV 3.3",
        "#T_SP=de.tudarmstadt.ukp.dkpro.core.api.lexmorph.type.pos.POS|PosValue",
        "#T_SP=webanno.custom.Span|label",
        "#T_RL=webanno.custom.Relation|label|BT_webanno.custom.Span",
        "",
        "#Text=😀 Bank of Oslo.",
        "1-1\t0-2\t😀\tSYM\t_\t_\t_\t",
        "1-2\t3-7\tBank\tNN\tORG[1]\t_\t_\t",
        "1-3\t8-10\tof\tIN\tORG[1]\t_\t_\t",
        "1-4\t11-15\tOslo\tNNP\tORG[1]|BIG\\_CITY[2]\t_\t_\t",
        "1-5\t15-16\t.\t_\t_\t_\t_\t",
        "",
        "#Text=pro-Bergen",
        "2-1\t17-27\tpro-Bergen\tJJ\t_\t_\t_\t",
        "2-1.1\t21-27\tBergen\t_\tLOC\tnear\t1-4[2_0]\t",
    ]
    (tmp_path / "doc.tsv").write_text("\n".join(lines), encoding="utf-8")
    [document] = read_documents(tmp_path / "doc.tsv", annotation="relations")
    assert (document.id, document.text) == ("doc", "😀 Bank of Oslo.\npro-Bergen")
    expected = [("Bank of Oslo", "ORG", None), ("Oslo", "BIG_CITY", None), BERGEN]
    assert get_mentions(document) == expected
    assert get_relations(document) == [("Oslo", "near", "Bergen")]
    [document] = read_documents(tmp_path / "doc.tsv", annotation="tags")
    assert document.tags == ["SYM", "NN", "IN", "NNP", None, "JJ"]


def test_spacy_docbin(tmp_path):
    spacy = pytest.importorskip("spacy")
    doc = spacy.tokens.Doc(
        spacy.vocab.Vocab(),
        words=["Ferries", "reach", "Bergen"],
        pos=["NOUN", "VERB", "PROPN"],
        heads=[1, 1, 1],
        deps=["nsubj", "ROOT", "obj"],
    )
    doc.set_ents([spacy.tokens.Span(doc, 2, 3, "LOC", kb_id="L2")], missing=[doc[:1]])
    doc.cats = {"sea": 1.0, "rail": 0.0}
    path = tmp_path / "train.spacy"
    spacy.tokens.DocBin(docs=[doc]).to_disk(path)
    [document] = read_documents(path)
    assert (get_mentions(document), document.unlabelled) == ([("Bergen", "LOC", "L2")], [(0, 7)])
    assert read_documents(path, annotation="tags")[0].tags == ["NOUN", "VERB", "PROPN"]
    assert read_documents(path, annotation="trees")[0].trees[0].heads == [2, 0, 2]
    assert read_documents(path, annotation="label")[0].label == ["sea"]
    path.write_bytes(b"not a DocBin")
    with pytest.raises(InputError, match=r"train.spacy: this is not a spaCy DocBin"):
        read_documents(path)


@pytest.mark.parametrize(
    ("name", "first_words"),
    [
        ("form_column.csv", ["Tim", "Satya", "Ada"]),
        ("document_column.csv", ["Tim"]),
        ("document_key.jsonl", ["Tim"]),
        ("null_text.jsonl", ["Tim", "", "Ada"]),
    ],
)
def test_prediction_input(name, first_words):
    documents = read_documents(PREDICTION_INPUT / name, annotation=None)
    assert [document.text.partition(" ")[0] for document in documents] == first_words


def test_ambiguous_quotes_in_a_single_tsv_column():
    path = PREDICTION_INPUT / "onecol_quotes.tsv"
    with pytest.raises(InputError, match=r"onecol_quotes.tsv:2: .*--input-format"):
        read_documents(path, annotation=None)
    assert len(read_documents(path, annotation=None, input_format="csv")) == 1


def test_a_null_text_gives_an_output_record(fofe, trained):
    path = PREDICTION_INPUT / "null_text.jsonl"
    status, output, errors = fofe(
        "predict", "--model", trained("ner"), "--input", path, "--format", "jsonl"
    )
    records = list(map(json.loads, output.splitlines()))
    assert (status, [record["id"] for record in records]) == (0, [1, 2, 3])
    assert records[1]["entities"] == []
    assert "null text, read as empty: 1" in errors
    predictions = predict_dataset(trained("ner"), Dataset.from_dict({"text": [None, "Ada left"]}))
    assert (len(predictions), predictions[0]["entities"]) == (2, [])


@pytest.mark.parametrize("annotation", ["mentions", "label"])
def test_deep_nesting_is_refused_with_the_limit(tmp_path, annotation):
    nested = "[" * 3000 + "]" * 3000
    (tmp_path / "a.jsonl").write_text(f'{{"text": "Ada left", "label": {nested}}}')
    with pytest.raises(InputError, match=r"a.jsonl:1: .* the limit is 100 levels"):
        read_documents(tmp_path / "a.jsonl", annotation=annotation)
