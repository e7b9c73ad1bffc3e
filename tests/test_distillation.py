"""Labels from a teacher or a list of names, and pretraining."""

import json
from random import Random

import pytest
import torch
from support import (
    SMALL_SETTINGS,
    generate_documents,
    get_mention_texts,
    get_words_and_labels,
    write_jsonl,
)
from tokenizers import BertWordPieceTokenizer
from transformers import (
    AutoModel,
    BertConfig,
    BertForTokenClassification,
    PreTrainedTokenizerFast,
    pipeline,
)

from fofe_hf.core.atomic_write import lock_output
from fofe_hf.data import Document, InputError, Mention, read_documents
from fofe_hf.labelling import NameList, Teacher
from fofe_hf.labelling import teacher as teacher_module
from fofe_hf.labelling.teacher import repair_mention_boundaries
from fofe_hf.training import TaskData, train, train_tasks

TOKEN_TAGS = {"Ada": "B-PER", "Love": "I-PER", "##lace": "B-LOC", "Oslo": "B-LOC", "北": "B-LOC"}
TOKEN_TAGS |= {"京": "I-LOC", "left": "O", ".": "O"}
TAGS = ("O", "B-PER", "I-PER", "B-LOC", "I-LOC")
SMALL_FLAGS = ["--set", *(f"{name}={json.dumps(value)}" for name, value in SMALL_SETTINGS.items())]


def save_lookup_bert(directory, labels=TAGS):
    """Save a BERT with 24 positions that predicts `TOKEN_TAGS`, regardless of the context."""
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *TOKEN_TAGS]
    vocabulary = {token: index for index, token in enumerate(tokens)}
    backend = BertWordPieceTokenizer(vocabulary, lowercase=False)._tokenizer
    PreTrainedTokenizerFast(tokenizer_object=backend, pad_token="[PAD]").save_pretrained(directory)
    sizes = {"hidden_size": 8, "num_hidden_layers": 0, "max_position_embeddings": 24}
    config = BertConfig(vocab_size=len(vocabulary), id2label=dict(enumerate(labels)), **sizes)
    model = BertForTokenClassification(config)
    tags = [TAGS.index(TOKEN_TAGS.get(token, "O")) for token in tokens]
    model.bert.embeddings.word_embeddings.weight.data = torch.eye(8)[tags] * 9
    model.classifier.weight.data = torch.eye(8)[:5]
    model.save_pretrained(directory)
    return directory


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return save_lookup_bert(tmp_path_factory.mktemp("bert"))


def write_raw_text(path, count, seed=0):
    texts = [document.text for document in generate_documents("ner", count, seed)]
    path.write_text("\n".join(texts), "utf-8")
    return path


def test_teacher_labels_whole_words_in_texts_of_any_length(bert):
    random = Random(0)
    parts = ["Ada Lovelace", "Oslo", "北京", "left", "😀", "\u200b", "[SEP]"]
    rows = [random.choices(parts, k=count) for count in [0, 1, 5, 17, 60, 900]]
    labelled = Teacher(bert)([Document(1, " \t".join(row)) for row in rows])
    labels = {"Ada Lovelace": "PER", "Oslo": "LOC", "北京": "LOC"}
    assert list(map(get_mention_texts, labelled)) == [
        [(name, labels[name]) for name in row if name in labels] for row in rows
    ]


def test_teacher_labels_lines_separately_unless_they_are_wrapped(bert):
    texts = ["Ada\r\nLovelace\n\n", "left " * 12 + "Ada\nLovelace left"]
    rows, wrapped = Teacher(bert)([Document(1, text) for text in texts])
    assert get_mention_texts(rows) == [("Ada", "PER"), ("Lovelace", "PER")]
    assert get_mention_texts(wrapped) == [("Ada\nLovelace", "PER")]


@pytest.mark.parametrize(
    ("text", "spans", "expected"),
    [
        ("1. Ada left", [(1, 2), (3, 6)], ["Ada"]),
        ("O'Neill left", [(0, 1), (2, 7)], ["O'Neill"]),
        ("the U.N. left", [(4, 7)], ["U.N."]),
        ("Acme Corp. left Acme. It", [(0, 9), (16, 21)], ["Acme Corp.", "Acme"]),
        ("北京上海", [(0, 2), (2, 4)], ["北京", "上海"]),
        ("Oslo, Bergen", [(0, 4), (6, 12)], ["Oslo", "Bergen"]),
    ],
)
def test_mention_boundaries_are_repaired_at_punctuation(text, spans, expected):
    repaired = repair_mention_boundaries(text, [Mention(*span, "X") for span in spans])
    assert [text[mention.start : mention.end] for mention in repaired] == expected


def test_labelling_resumes_after_an_interruption(bert, tmp_path, monkeypatch):
    monkeypatch.setattr(teacher_module, "GROUP_SIZE", 60)
    documents = [Document(index, f"Ada left Oslo {index}") for index in range(20)]
    expected = Teacher(bert)(documents)
    teacher = Teacher(bert, tmp_path)
    predicted_texts = []
    predict = teacher._predict

    def predict_with_one_interruption(group):
        if len(predicted_texts) == 8 and not hasattr(teacher, "failed"):
            teacher.failed = True
            raise KeyboardInterrupt
        predicted_texts.extend(document.text for document in group)
        return predict(group)

    teacher._predict = predict_with_one_interruption
    with pytest.raises(KeyboardInterrupt):
        teacher(documents)
    (file,) = tmp_path.iterdir()
    file.write_text(file.read_text() + '{"id": 9, "te')
    assert teacher(documents) == expected
    assert teacher(documents[::-1]) == expected[::-1]
    assert predicted_texts == [document.text for document in documents]
    assert list(map(get_mention_texts, read_documents(file))) == list(
        map(get_mention_texts, expected)
    )

    other = save_lookup_bert(tmp_path / "other", ["O", "B-A", "I-A", "B-B", "I-B"])
    assert get_mention_texts(Teacher(other, tmp_path)(documents)[0]) == [
        ("Ada", "A"),
        ("Oslo", "B"),
    ]


def test_locked_cache_can_be_read_but_not_written(bert, tmp_path):
    documents = [Document(1, "Ada left"), Document(2, "Oslo left")]
    teacher = Teacher(bert, tmp_path)
    expected = teacher(documents[:1])
    (path,) = tmp_path.iterdir()
    path.chmod(0o600)
    # The line that another run is writing.
    content = path.read_text() + '{"id": 2, "te'
    path.write_text(content)
    with lock_output(path):
        assert teacher(documents[:1]) == expected
        with pytest.raises(InputError, match="another command is writing"):
            teacher(documents)
    assert path.read_text() == content
    teacher(documents)
    assert list(map(get_mention_texts, read_documents(path))) == [
        [("Ada", "PER")],
        [("Oslo", "LOC")],
    ]
    assert path.stat().st_mode & 0o777 == 0o600


def test_teacher_accepts_a_bundled_name():
    teacher = Teacher("en")
    (labelled,) = teacher([Document(1, "Ada Lovelace was born in London.")])
    assert get_mention_texts(labelled) == [("Ada Lovelace", "PER"), ("London", "LOC")]
    assert teacher.origin == "model-labelled by en"


def test_teacher_passes_its_device_to_both_kinds_of_model(bert, trained):
    for model in (bert, trained("ner")):
        assert Teacher(model, device="cpu").model.device.type == "cpu"
        with pytest.raises(InputError, match="cuda:99"):
            Teacher(model, device="cuda:99")


def test_teacher_requires_a_token_classifier_with_named_labels(trained, tmp_path):
    unnamed = save_lookup_bert(tmp_path, [f"LABEL_{index}" for index in range(5)])
    for model, message in [(unnamed, "--tag-names"), (trained("classify"), "not a token-class")]:
        with pytest.raises(InputError, match=message):
            Teacher(model)
    teacher = Teacher(unnamed, tag_names=["X", "NAME", "NAME", "PLACE", "PLACE"])
    assert teacher([Document(1, "Ada left Oslo")])[0].tags == ["NAME", "X", "PLACE"]


@pytest.mark.parametrize("task", ["ner", "tag"])
def test_distill_trains_a_student_on_raw_text(task, trained, fofe, tmp_path):
    text = write_raw_text(tmp_path / "text.txt", 600, seed=5)
    output = tmp_path / "student"
    flags = ["--teacher", trained(task), "--train", text, "--output", output, *SMALL_FLAGS]
    steps = ["--max_steps", 250, "--learning_rate", 0.01, "--eval_steps", 0.5]
    assert fofe("distill", *flags, *steps)[0] == 0
    gold = write_jsonl(tmp_path / "gold.jsonl", generate_documents(task, 50, 6))
    assert json.loads(fofe("evaluate", "--model", output, "--data", gold, "--json")[1])["f1"] > 0.9
    card = (output / "README.md").read_text()
    assert f"model-labelled by {trained(task).name}" in card
    assert str(tmp_path.parent) not in card
    assert len(list(tmp_path.glob("student.labels/*"))) == 1
    assert not list(output.glob("*.jsonl"))


def get_annotations(document):
    return get_mention_texts(document), [
        document.text[start:end] for start, end in document.unlabelled
    ]


def test_name_list_leaves_uncertain_words_unlabelled():
    names = [("Oslo", "LOC"), ("Bank of Oslo", "ORG"), ("May", "PER"), ("Ada", "PER")]
    names += [("Jordan", "PER"), ("Jordan", "LOC")]
    expected = {
        "the Bank of Oslo is in OSLO": ([("Bank of Oslo", "ORG"), ("OSLO", "LOC")], []),
        "The Bank of Bergen met Jordan": ([], ["Bank", "of", "Bergen", "Jordan"]),
        "the Oslo Post may meet Ada": ([("Ada", "PER")], ["Oslo", "Post"]),
        "May the ada language stay, as it may": ([], []),
    }
    labelled = NameList(names)([Document(text, text) for text in expected])
    assert {document.text: get_annotations(document) for document in labelled} == expected


def test_name_list_supports_uncapitalised_names():
    texts = ["the flu and the gout", "the flu and the Flu", "the and the and 流感"]
    labelled = NameList([("flu", "D"), ("流感", "D")])([Document(text, text) for text in texts])
    assert list(map(get_annotations, labelled)) == [
        ([("flu", "D")], ["gout"]),
        ([("flu", "D"), ("Flu", "D")], []),
        ([("流感", "D")], []),
    ]


@pytest.mark.parametrize(
    "content",
    [
        "Oslo, Norway\tLOC\nAda\tPER",
        "Alias\tORG\nOslo, Norway\tLOC\nAda\tPER",
        '\ufeffname,type\r\n"Oslo, Norway",LOC\r\n\r\nAda, PER\r\n',
        "Type;Name;Note\nLOC;Oslo, Norway;\nPER;Ada;a, b\n;;\n",
    ],
)
def test_name_list_reads_common_table_formats(content, tmp_path):
    (tmp_path / "names.csv").write_text(content, "utf-8", newline="")
    (labelled,) = NameList(tmp_path / "names.csv")([Document(1, "Ada left Oslo, Norway")])
    assert get_mention_texts(labelled) == [("Ada", "PER"), ("Oslo, Norway", "LOC")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Ada\tPER\nOslo\n", r"names.tsv:2"),
        ("\n", "no names"),
        ("Bergen\tLOC", "none of the"),
        ("id,name\nQ1,Ada\nQ2,Oslo\n", "names.tsv:1: the list has no type column"),
        ("ID;NAME\n1;Ada\n", "no type column"),
        ("name\tid\nAda\tQ1\nOslo\tQ2\n", "no type column"),
        ("name,description\nAda,a mathematician\n", "no type column"),
        ("kb_id,title,aliases\nQ1,Ada,\n", "no type column"),
        ("name\nAda\nOslo\n", "no type column"),
        ("id,label\nQ1,Ada\n", "no name column"),
        ("Q1,Ada\nQ2,Oslo\n", "read as name='q1' with type='Ada'"),
    ],
)
def test_invalid_name_lists_are_rejected(content, message, tmp_path):
    (tmp_path / "names.tsv").write_text(content)
    with pytest.raises(InputError, match=message):
        NameList(tmp_path / "names.tsv")([Document(1, "Ada left Oslo")])


def test_model_trained_on_a_name_list_finds_unlisted_names(fofe, tmp_path):
    text = tmp_path / "text.txt"
    names = tmp_path / "names.tsv"
    output = tmp_path / "out"
    random = Random(0)
    random_names = ["".join(random.choices("abdegiklmnorstu", k=6)).title() for _ in range(600)]
    people = random_names[:300]
    cities = random_names[300:]
    text.write_text("\n".join(map("{} was born in {} .".format, people, cities)))
    rows = [*(f"{name}\tPER" for name in people[::2]), *(f"{name}\tLOC" for name in cities[::3])]
    names.write_text("\n".join(rows))
    flags = ["--names", names, "--train", text, "--output", output, *SMALL_FLAGS]
    assert fofe("distill", *flags, "--max_steps", 90, "--learning_rate", 0.01)[0] == 0
    entities = pipeline("ner", model=output)("Grace was born in Bergen .")
    assert get_words_and_labels(entities) == [("Grace", "PER"), ("Bergen", "LOC")]


@pytest.mark.parametrize("use_teacher", [False, True], ids=["masked words", "teacher"])
def test_pretraining_reduces_the_loss_and_initializes_other_tasks(
    use_teacher, bert, fofe, tmp_path
):
    text = write_raw_text(tmp_path / "text.txt", 400)
    output = tmp_path / "encoder"
    flags = ["--train", text, "--output", output, *SMALL_FLAGS]
    if use_teacher:
        flags += ["--teacher", bert]
    assert fofe("train", "pretrain", *flags, "--max_steps", 90, "--learning_rate", 0.01)[0] == 0
    log = json.loads((output / "checkpoint-90/trainer_state.json").read_text())["log_history"]
    losses = [entry["eval_loss"] for entry in log if "eval_loss" in entry]
    assert losses[-1] < 0.7 * losses[0]

    options = {"init": output, "max_steps": 1, "learning_rate": 0.0}
    model = train("ner", generate_documents("ner", 60), output=tmp_path / "ner", **options).model
    encoder = AutoModel.from_pretrained(output)
    assert torch.equal(model.fofe.layers[1].gates.weight, encoder.layers[1].gates.weight)
    status, _, errors = fofe("predict", "--model", output, "Oslo")
    assert status == 1
    assert "--init" in errors


def test_pretraining_runs_as_an_auxiliary_task(tmp_path):
    raw_documents = [
        Document(document.id, document.text, annotated=False)
        for document in generate_documents("ner", 100, 1)
    ]
    tasks = [TaskData("ner", generate_documents("ner", 100)), TaskData("pretrain", raw_documents)]
    result = train_tasks(tasks, output=tmp_path, settings=SMALL_SETTINGS, max_steps=4)
    assert 0 < result.tasks["pretrain"].scores["loss"] < 6
