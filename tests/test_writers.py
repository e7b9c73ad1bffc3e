"""Output formats, and the features of predictions."""

import csv
import json
import re
from html.parser import HTMLParser
from pathlib import Path

import pyarrow.parquet
import pytest
from datasets import Dataset, Features
from support import get_mention_texts
from transformers import pipeline

from fofe_hf.core.document import Likelihood
from fofe_hf.core.questions import Question
from fofe_hf.core.trees import Tree
from fofe_hf.data import (
    ENTITIES_FEATURE,
    LINKED_ENTITIES_FEATURE,
    RANKED_ENTITIES_FEATURE,
    Document,
    InputError,
    Mention,
    Relation,
    display,
    read_documents,
)
from fofe_hf.data.schemas import build_output_dataset
from fofe_hf.data.writers import get_output_format, get_writer, parquet
from fofe_hf.data.writers.html import render_error_page

NESTED = Document(
    "d1",
    "Bank of Oslo\n#1 hired\tAda\nLovelace's aunt.",
    [
        Mention(0, 12, "ORG", 0.9, "Q1"),
        Mention(8, 12, "LOC", 0.8),
        Mention(22, 41, "PER.NOM", 0.7),
        Mention(22, 34, "PER", 0.6),
    ],
)
UNSAFE_TEXT = '<script>alert("x")</script>\x1b[2J\x9b\x07\r\u202e\u2028\t&amp;\n'


def format_documents(name, *documents, **options):
    writer = get_writer(name, **options)
    return writer.header + "".join(map(writer.write, documents)) + writer.footer


class ParsedPage(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags = []
        self.text = ""
        self.depth = 0
        self.max_depth = 0
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        self.depth += tag == "mark"
        self.max_depth = max(self.max_depth, self.depth)

    def handle_endtag(self, tag):
        self.depth -= tag == "mark"

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize("name", ["jsonl", "conll", "pubtator", "tac"])
def test_output_round_trips(name, tmp_path):
    (tmp_path / "d1.txt").write_text(NESTED.text)
    (tmp_path / f"out.{name}").write_text(format_documents(name, NESTED, levels=3))
    (document,) = read_documents(tmp_path / f"out.{name}")
    actual, expected = (
        [(re.sub(r"\s", "", word), label) for word, label in get_mention_texts(item)]
        for item in (document, NESTED)
    )
    assert (document.id, actual) == ("d1", expected)
    assert document.mentions[0].kb_id == (None if name == "conll" else "Q1")


@pytest.mark.parametrize("name", ["text", "jsonl", "conll", "pubtator", "tac", "html"])
def test_control_characters_and_markup_are_escaped(name):
    document = Document(
        UNSAFE_TEXT, UNSAFE_TEXT, [Mention(1, len(UNSAFE_TEXT) - 1, UNSAFE_TEXT, 1.0, UNSAFE_TEXT)]
    )
    output = format_documents(name, document)
    assert not re.search("[\x1b\x9b\x07\r]", output)
    widths = [line.count("\t") + 1 for line in output.splitlines() if line]
    if name == "html":
        page = ParsedPage(output)
        assert {"script", "a"}.isdisjoint(tag for tag, _ in page.tags)
        assert '<script>alert("x")</script>' in page.text
    elif name == "jsonl":
        assert (len(widths), json.loads(output)["text"]) == (1, UNSAFE_TEXT)
    elif name == "conll":
        assert set(widths[1:]) == {2}
    elif name != "text":
        assert widths == {"pubtator": [1, 1, 6], "tac": [8]}[name]


def test_the_terminal_shows_nesting_with_and_without_colour():
    plain, coloured = (format_documents("text", NESTED, colour=colour) for colour in (False, True))
    assert plain.startswith("[Bank of [Oslo LOC] ORG Q1]\n")
    assert re.sub(r"\x1b\[[\d;]+m", "", coloured) == plain != coloured


def test_html_nests_links_and_handles_crossing_mentions():
    mentions = [*NESTED.mentions, Mention(10, 15, "X", None, "javascript:alert(1)")]
    page = ParsedPage(format_documents("html", Document("", NESTED.text, mentions)))
    assert (page.depth, page.max_depth) == (0, 3)
    links = [attributes["href"] for tag, attributes in page.tags if tag == "a"]
    assert links == ["https://www.wikidata.org/wiki/Q1"]


def test_a_notebook_shows_the_pipelines_entities(ner):
    page = ParsedPage(display("Ada Lovelace left <b>", ner("Ada Lovelace left"))._repr_html_())
    assert "Ada LovelacePER left <b>" in page.text


def test_the_error_page_has_only_lines_with_errors():
    gold = Document(
        "d", "Oslo is right\nRome is wrong", [Mention(0, 4, "LOC"), Mention(14, 18, "LOC")]
    )
    predicted = Document("d", gold.text, [Mention(0, 4, "LOC", 0.9), Mention(14, 18, "PER", 0.9)])
    page = ParsedPage(render_error_page([predicted], [gold]))
    assert "Oslo" not in page.text
    assert "RomeLOC is wrongpredictedRomePER is wrong" in page.text


@pytest.mark.parametrize(("name", "delimiter"), [("csv", ","), ("tsv", "\t")])
def test_tables_have_a_row_for_each_entity_and_no_formulas(name, delimiter):
    formula = Document("=1+1", '@SUM(1,"2")', [Mention(0, 11, "-X", 0.5)])
    output = format_documents(name, NESTED, Document(2, "Nothing"), formula, task="link")
    rows = list(csv.DictReader(output.splitlines(), delimiter=delimiter))
    assert [(row["id"], row["word"], row["entity_group"], row["kb_id"]) for row in rows] == [
        ("d1", "Bank of Oslo", "ORG", "Q1"),
        ("d1", "Oslo", "LOC", ""),
        ("d1", "Ada Lovelace's aunt", "PER.NOM", ""),
        ("d1", "Ada Lovelace", "PER", ""),
        ("2", "", "", ""),
        ("'=1+1", '\'@SUM(1,"2")', "'-X", ""),
    ]


WORDS = [(0, 2), (3, 5)]
QUESTION = Question((3, 5), ("Al", "Bo"), ((0, 2), None), scores={"both": [0.75, 0.25]})


@pytest.mark.parametrize(
    ("task", "problem_type", "predictions", "expected_rows"),
    [
        ("ner", None, {"mentions": [Mention(0, 2, "PER", 0.5)]}, ["1,PER,Al,0,2,0.5"]),
        ("tag", None, {"words": WORDS, "tags": ["A", "B"]}, ["1,Al,A", "1,is,B"]),
        ("classify", None, {"label": "a", "score": 0.5}, ["1,Al is,a,0.5"]),
        ("classify", "regression", {"label": -1.5}, ["1,Al is,-1.5,"]),
        ("classify", "multi_label_classification", {"label": ["a"]}, ['1,Al is,"[""a""]",']),
        ("lm", None, {"likelihood": Likelihood(0.0, 2, 1)}, ["1,Al is,1.0,-0.0,2,1"]),
        ("pronoun", None, {"question": QUESTION}, ["1,Al is,is,3,Al,0.75"]),
        (
            "relation",
            None,
            {"relations": [Relation(*WORDS, "at", 0.5)]},
            ["1,at,0.5,,Al,0,2,,is,3,5"],
        ),
        (
            "parse",
            None,
            {"trees": [Tree(WORDS, [2, 0], ["nsubj", "root"], ["X", None])]},
            ["1,1,1,Al,0,2,2,nsubj,X", "1,1,2,is,3,5,0,root,"],
        ),
    ],
)
def test_csv_and_parquet_for_every_task(task, problem_type, predictions, expected_rows, tmp_path):
    document = Document(1, "Al is", **predictions)
    assert format_documents("csv", document, task=task).splitlines()[1:] == expected_rows
    (tmp_path / "partial").write_text(format_documents("parquet", document))
    parquet.convert_to_parquet(tmp_path / "partial", tmp_path / "a.parquet", task, problem_type)
    [row] = pyarrow.parquet.read_table(tmp_path / "a.parquet").to_pylist()
    assert row == build_output_dataset([document], task, problem_type)[0] | {"id": "1"}
    assert any(row[name] for name in row.keys() - {"id", "text"})


def test_parquet_with_an_empty_first_row_group_reads_back(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "ROW_GROUP_BYTES", 1)
    output = format_documents("parquet", Document(0, "\ud83d \\ud83d"), NESTED)
    (tmp_path / "partial").write_bytes(output.encode(errors="backslashreplace"))
    parquet.convert_to_parquet(tmp_path / "partial", tmp_path / "a.parquet", "link")
    first, second = read_documents(tmp_path / "a.parquet")
    assert (first.text, first.mentions) == ("\ufffd \\ud83d", [])
    assert (get_mention_texts(second), second.mentions[0].kb_id) == (
        get_mention_texts(NESTED),
        "Q1",
    )


def test_the_suffix_selects_the_output_format():
    names = ["a.CSV", "a.tsv.zst", "a.parquet", "a.txt", "a.json", "a.out", "a"]
    expected = ["csv", "tsv", "parquet", "text", "jsonl", "jsonl", "jsonl"]
    assert [get_output_format(Path(name)) for name in names] == expected
    for name in ("a.xlsx", "a.parquet.gz"):
        with pytest.raises(InputError, match=name):
            get_output_format(Path(name))


@pytest.mark.parametrize(
    ("task", "options", "feature"),
    [
        ("token-classification", {}, ENTITIES_FEATURE),
        ("entity-linking", {}, LINKED_ENTITIES_FEATURE),
        ("entity-linking", {"top_k": 2}, RANKED_ENTITIES_FEATURE),
    ],
)
def test_features_allow_map_after_batches_without_entities(trained, task, options, feature):
    model = trained("link" if task == "entity-linking" else "ner")
    predict = pipeline(task, model=model, device="cpu")
    dataset = Dataset.from_dict({"text": ["", "Ada Lovelace left", "Emmy Noether left Oslo"]})
    mapped = dataset.map(
        lambda rows: {"entities": predict(rows["text"], **options)},
        batched=True,
        batch_size=1,
        features=Features({**dataset.features, "entities": feature}),
        new_fingerprint="predicted",
    )
    for row in mapped:
        expected = predict(row["text"], **options)
        assert bool(expected) == bool(row["text"])
        for actual_entity, entity in zip(row["entities"], expected, strict=True):
            assert entity.keys() <= actual_entity.keys()
            assert (actual_entity["word"], actual_entity.get("kb_id")) == (
                entity["word"],
                entity.get("kb_id"),
            )
