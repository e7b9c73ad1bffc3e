"""JSON exports, tables and data sets."""

import json

import datasets
import pytest
from datasets import ClassLabel, Dataset, DatasetDict, Features, List, Value
from hub_server import Repo
from support import get_mention_texts

from fofe_hf.core.errors import Diagnostics
from fofe_hf.data import InputError, read_documents
from fofe_hf.data.readers import json_files

TEXT = "To New York now"
EXPECTED = [("New York", "LOC")]
WORDS = TEXT.split()
SPAN = {"start": 3, "end": 11, "label": "LOC"}
LABEL_STUDIO_SPAN = {"start": 3, "end": 11, "text": "New York", "labels": ["LOC"]}
TAGGED = zip(WORDS, ["O", "B-LOC", "L-LOC", "O"], strict=True)
EXPORTS = {
    "spacy pair": [TEXT, {"entities": [[3, 11, "LOC"]]}],
    "spacy doc": {"text": TEXT, "ents": [SPAN], "spans": {"sc": [SPAN]}, "tokens": [{"id": 0}]},
    "spacy 2": {
        "paragraphs": [
            {"sentences": [{"tokens": [{"orth": word, "ner": tag} for word, tag in TAGGED]}]}
        ]
    },
    "doccano triples": {"id": 1, "text": TEXT, "label": [[3, 11, "LOC"]], "Comments": []},
    "doccano objects": {
        "text": TEXT,
        "entities": [{"id": 5, "start_offset": 3, "end_offset": 11, "label": "LOC"}],
        "relations": [],
    },
    "prodigy": {"text": TEXT, "spans": [SPAN], "tokens": [{"text": "To"}], "answer": "accept"},
    "label studio": {
        "data": {"post": TEXT},
        "annotations": [{"result": [{"value": LABEL_STUDIO_SPAN}]}],
    },
    "label studio min": {"text": TEXT, "label": [LABEL_STUDIO_SPAN], "annotator": 1},
    "gliner": {"tokenized_text": WORDS, "ner": [[1, 2, "LOC"]]},
    "tags": {"tokens": WORDS, "ner_tags": ["O", "B-LOC", "I-LOC", "O"]},
    "native": {
        "text": TEXT,
        "entities": [{"entity_group": "LOC", "word": "New York", "start": 3, "end": 11}],
    },
}


@pytest.fixture
def read_content(tmp_path):
    def write_and_read(name, content, **options):
        content = content if isinstance(content, str) else json.dumps(content)
        (tmp_path / name).write_bytes(content.encode())
        return read_documents(tmp_path / name, **options)

    return write_and_read


@pytest.mark.parametrize("tool", EXPORTS)
def test_each_tools_export_as_lines_and_as_a_list(read_content, tool, monkeypatch):
    monkeypatch.setattr(json_files, "CHUNK_SIZE", 16)
    records = [EXPORTS[tool]] * 3
    for name, content in [
        ("a.jsonl", "\ufeff" + "\r\n\r\n".join(map(json.dumps, records))),
        ("a.json", json.dumps(records, indent=2)),
        ("a.json", json.dumps({"classes": ["LOC"], "annotations": records})),
    ]:
        assert [
            (document.text, get_mention_texts(document)) for document in read_content(name, content)
        ] == [(TEXT, EXPECTED)] * 3


def test_rejected_and_cancelled_tasks_are_skipped_and_counted(read_content):
    cancelled = {"data": {"text": TEXT}, "annotations": [{"was_cancelled": True, "result": []}]}
    records = [
        cancelled,
        EXPORTS["prodigy"] | {"answer": "reject"},
        {"text": "x", "answer": "accept"},
    ]
    diagnostics = Diagnostics()
    [document] = read_content("a.json", records, diagnostics=diagnostics)
    assert (document.text, document.annotated, diagnostics.counts.total()) == ("x", True, 2)
    assert len(read_content("a.json", records, annotation=None)) == 3


@pytest.mark.parametrize("shift", [0, 2])
def test_offsets_after_emoji_in_either_unit(read_content, shift):
    text = "😀😀 " + TEXT
    start = 6 + shift
    end = 14 + shift
    for span in ([start, end, "LOC"], LABEL_STUDIO_SPAN | {"start": start, "end": end}):
        assert (
            get_mention_texts(read_content("a.jsonl", {"text": text, "label": [span]})[0])
            == EXPECTED
        )


def test_ambiguous_offsets_need_the_unit(read_content):
    record = {"text": "😀在北京工作", "label": [[3, 5, "LOC"]]}
    with pytest.raises(InputError, match=r"a.jsonl:1: .*--offset-unit"):
        read_content("a.jsonl", record)
    assert get_mention_texts(read_content("a.jsonl", record, offset_unit="utf-16")[0]) == [
        ("北京", "LOC")
    ]


@pytest.mark.parametrize("text", ["Jose\u0301 in Oslo", " José in Oslo", "José\r\nin Oslo"])
def test_offsets_computed_before_the_text_was_resaved(read_content, text):
    [document] = read_content(
        "a.jsonl", {"text": text, "entities": [[0, 4, "PER"], [8, 12, "LOC"]]}
    )
    assert [word for word, _ in get_mention_texts(document)] == text.split()[::2]


def test_edge_spaces_are_trimmed_and_counted(read_content):
    diagnostics = Diagnostics()
    [document] = read_content(
        "a.jsonl", {"text": TEXT, "entities": [[2, 12, "LOC"]]}, diagnostics=diagnostics
    )
    assert (get_mention_texts(document), diagnostics.counts["mentions trimmed of edge spaces"]) == (
        EXPECTED,
        1,
    )


def test_named_fields(read_content):
    record = {"key": 7, "id": 1, "post": TEXT, "gold": [SPAN]}
    [document] = read_content(
        "a.jsonl", record, text_field="post", id_field="key", label_field="gold"
    )
    assert (document.id, get_mention_texts(document)) == (7, EXPECTED)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", '{"text": "a"}\n{"text": a}\n', "a.jsonl:2: invalid JSON"),
        ("a.json", '[{"text": "a"},\n{"text": "b"}', "a.json:2: .*ends too early"),
        ("a.jsonl", '\n{"post": "a"}', "a.jsonl:2: no text .* post; .*--text-field"),
        ("a.jsonl", '{"text": "a", "entities": [[0, 5, "X"]]}', "a.jsonl:1: the span 0-5"),
        ("a.jsonl", '{"text": "a", "entities": [[0, 1]]}', "expected a start, an end and a label"),
        ("a.jsonl", '{"tokens": ["a"], "ner_tags": ["O", "O"]}', "a.jsonl:1: 2 tags for 1 words"),
        ("a.jsonl", '{"tokens": ["a"], "ner_tags": [1]}', "integers without names"),
        ("a.jsonl", '{"tokenized_text": ["a"], "ner": [[0, 1, "X"]]}', "outside 1 words"),
        ("a.json", "[" * 100_000, "nested too deeply"),
        ("a.csv", "id,text\n1,a,b\n", "a.csv:2: 3 cells, where the header has 2"),
        ("a.csv", 'id,text\n1,"a\n2,b\n', "a.csv:2: a quote is not closed"),
        ("a.csv", "id,post\n1,a\n", "--text-field"),
        ("a.csv", "id,post,type\n1,a,text\n2,b,text\n", "id,post,type.*--text-field"),
        ("a.parquet", "not parquet", "a.parquet: "),
    ],
)
def test_malformed_records_name_the_location_and_the_cause(read_content, name, content, message):
    with pytest.raises(InputError, match=message):
        read_content(name, content)


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
@pytest.mark.parametrize("quote", ['"', '""""'])
def test_a_word_on_each_row(read_content, delimiter, quote):
    rows = "Sentence #,Word,POS,Tag\nS1,null,NN,O\n"
    rows += f",{quote},Q,O\n,NA,NN,B-LOC\n,{quote},Q,O\nS2,None,NN,O\n"
    documents = read_content(
        "a.tsv" if delimiter == "\t" else "a.csv", rows.replace(",", delimiter)
    )
    assert [(document.id, document.text) for document in documents] == [
        ("S1", 'null " NA "'),
        ("S2", "None"),
    ]
    assert get_mention_texts(documents[0]) == [("NA", "LOC")]


@pytest.mark.parametrize(
    "content",
    [
        f'id,text,entities\n007,{TEXT},"[[3, 11, ""LOC""]]"\n',
        f"\ufeffMy export\r\n\r\nID ; Text ; Entities\r\n007;{TEXT};[(3, 11, 'LOC')]\r\n;;\r\n",
        f'id, text, entities\n007, {TEXT}, "[[3, 11, ""LOC""]]"\n',
        f"id,text,start,end,label\n007,{TEXT},3.0,11,LOC\n007,{TEXT},,,\n",
        f"id,tokens,ner_tags\n007,\"{WORDS}\",\"['O', 'B-LOC', 'I-LOC', 'O']\"\n",
    ],
)
def test_a_document_or_a_mention_on_each_row(read_content, content):
    [document] = read_content("a.csv", content)
    assert (document.id, document.text, get_mention_texts(document)) == ("007", TEXT, EXPECTED)


def test_rows_that_could_be_misread(read_content):
    rows = "id,word,tag\n1,in,O\n2,Oslo,B-LOC\n3,now,O\n,,\n1,it,O\n"
    assert [document.text for document in read_content("a.csv", rows)] == ["in Oslo now", "it"]
    rows = "text,start,end,label\na b,0,1,X\nc,0,1,X\na b,2,3,Y\n"
    assert list(map(get_mention_texts, read_content("a.csv", rows))) == [
        [("a", "X"), ("b", "Y")],
        [("c", "X")],
    ]
    rows = 'text\tlabel\n"Hi\ta\nthere"\tb\n'
    assert [document.text for document in read_content("a.tsv", rows, annotation="label")] == [
        '"Hi',
        'there"',
    ]
    lines = "Send an E-mail\nHere I am\nThere I go\n"
    assert [
        document.text for document in read_content("a.txt", lines, annotation=None)
    ] == lines.splitlines()


def test_a_single_csv_column_is_not_split(read_content):
    documents = read_content("a.csv", 'text\na, b\tc\n"d\ne"\n', annotation=None)
    assert [document.text for document in documents] == ["a, b\tc", "d\ne"]


def test_mention_rows_with_annotator_columns_are_not_label_studio_tasks(read_content):
    rows = "id,annotator,annotation_id,text,start,end,label\n7,1,1,a b,0,1,X\n7,1,2,a b,2,3,Y\n"
    assert list(map(get_mention_texts, read_content("a.csv", rows))) == [[("a", "X"), ("b", "Y")]]


def test_integer_tags_with_tag_names(read_content):
    record = {"tokens": WORDS, "ner_tags": [0, 1, 2, -100]}
    names = ["O", "B-LOC", "I-LOC"]
    [document] = read_content("a.jsonl", record, tag_names=names)
    assert (get_mention_texts(document), document.unlabelled) == (EXPECTED, [(12, 15)])
    with pytest.raises(InputError, match=r"a.jsonl:1: the label id 2 is not between 0 and 1"):
        read_content("a.jsonl", record, tag_names=names[:2])


def test_cells_are_not_type_converted(read_content):
    rows = 'text\tlabel\nNA\tnull\n"Hi," he said\t1\n"two\r\nlines ""x"""\ta\n'
    documents = read_content("a.tsv", rows, annotation="label")
    expected = [("NA", "null"), ('"Hi," he said', "1"), ('two\r\nlines "x"', "a")]
    assert [(document.text, document.label) for document in documents] == expected


def build_class_label_dataset(tags):
    names = ClassLabel(names=["O", "B-LOC", "I-LOC"])
    features = Features(tokens=List(Value("string")), ner_tags=List(names))
    return Dataset.from_dict({"tokens": [WORDS], "ner_tags": [tags]}, features)


def test_class_labels_in_datasets_parquet_and_saved_directories(tmp_path):
    data = build_class_label_dataset([0, 1, 2, 0])
    data.to_parquet(tmp_path / "a.parquet")
    DatasetDict(train=data).save_to_disk(tmp_path / "saved")
    for source in (data, tmp_path / "a.parquet", tmp_path / "saved"):
        assert list(map(get_mention_texts, read_documents(source))) == [EXPECTED]


def test_a_hub_data_set_by_name(hub, tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "USE_PARQUET_EXPORT", False)
    repo = hub.repos["tester/places"] = Repo(private=False)
    for split, tags in [("train", [0, 1, 2, 0]), ("test", [0, 0, 0, 0])]:
        build_class_label_dataset(tags).to_parquet(tmp_path / split)
        repo.files[f"{split}.parquet"] = (tmp_path / split).read_bytes()
    assert list(map(get_mention_texts, read_documents("tester/places"))) == [EXPECTED]
    assert list(map(get_mention_texts, read_documents("tester/places:test"))) == [[]]
    with pytest.raises(InputError, match="no split 'dev', only train, test"):
        read_documents("tester/places:dev")


def iter_text_readers(tmp_path, rows):
    """Yield a function that reads the texts of `rows`, for each of four storage formats."""
    dataset = Dataset.from_list(rows)
    dataset.to_json(tmp_path / "a.jsonl")
    dataset.to_csv(tmp_path / "a.csv")
    dataset.to_parquet(tmp_path / "a.parquet")
    for source in (dataset, tmp_path / "a.jsonl", tmp_path / "a.csv", tmp_path / "a.parquet"):
        yield lambda source=source, **options: [
            document.text for document in read_documents(source, annotation=None, **options)
        ]


@pytest.mark.parametrize(
    "record",
    [
        {"form": "10-K", "token": "abc", "Text": TEXT},
        {"body": "Some other and much longer prose", "text": TEXT},
        {"form": "10-K", "body": TEXT},
        {"form": "S-1", "tag": "E-commerce", "text": TEXT},
        {"words": "[unclosed", "text": TEXT},
        {"data": {"year": "2024"}, "body": TEXT},
        {"document": "report1.pdf", "body": TEXT},
        {"document": "D17", "content": TEXT},
        {"data": "5 de janeiro de 2024", "content": TEXT},
        {"data": "2024-01-05T10:00:00Z", "words": 4, "sentence": TEXT},
        {"title": "A title that is longer than the body", "body": TEXT},
        {"author": "Ada", "data": TEXT},
    ],
)
def test_the_text_field_is_detected(tmp_path, record):
    for read_texts in iter_text_readers(tmp_path, [record] * 2):
        assert read_texts() == [TEXT] * 2


@pytest.mark.parametrize(
    "record",
    [
        {"data": "2024-01-05", "testo": TEXT},
        {"words": 4, "article": TEXT},
        {"token": "abc", "message": TEXT},
        {"document": "Annual Report", "article": TEXT},
        {"content": "Some other prose", "body": TEXT},
    ],
)
def test_an_unclear_text_field_is_refused_with_the_candidates(tmp_path, record):
    field = list(record)[-1]
    for read_texts in iter_text_readers(tmp_path, [record] * 2):
        with pytest.raises(InputError, match=f"{field}; name one with --text-field"):
            read_texts()
        assert read_texts(text_field=field) == [TEXT] * 2


def test_the_text_field_is_chosen_for_the_whole_column(tmp_path):
    texts = ["2024", TEXT, "Thanks", None]
    rows = [{"author": "Ada", "body": text} for text in texts]
    for read_texts in iter_text_readers(tmp_path, rows):
        assert read_texts() == ["2024", TEXT, "Thanks", ""]


def test_an_omitted_text_is_null_unless_another_field_has_prose():
    documents = read_documents([{"text": TEXT}, {"id": 2}], annotation=None)
    assert [document.text for document in documents] == [TEXT, ""]
    with pytest.raises(InputError, match="row 1: no text"):
        read_documents([{"text": TEXT}, {"post": TEXT}], annotation=None)


def test_tagged_tokens_win_over_text(read_content):
    record = EXPORTS["tags"] | {"text": "Another text"}
    assert read_content("a.jsonl", record)[0].text == TEXT
    rows = "text,token,tag\nIn Oslo now,In,O\nIn Oslo now,Oslo,B-LOC\n"
    assert read_content("a.csv", rows)[0].text == "In Oslo"


def test_a_data_frame_is_read_by_row():
    frame = Dataset.from_list([{"text": TEXT}, {"text": None}]).to_pandas()
    assert [document.text for document in read_documents(frame)] == [TEXT, ""]
