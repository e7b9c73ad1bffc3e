"""The entity linker: its pipeline, training, evaluation and saved knowledge base."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest
from linking import ENTITIES, parse_markup
from support import ROOT, SMALL_SETTINGS, generate_documents, get_words_and_labels, write_jsonl
from transformers import AutoModelForTokenClassification, pipeline

from fofe_hf import FOFEForEntityLinking
from fofe_hf.data import InputError, read_dataset, read_documents
from fofe_hf.kb import add_to_kb, build_kb
from fofe_hf.linking.knowledge_base import KB_FILE
from fofe_hf.tasks import Runner
from fofe_hf.training import train

TEXT = "Ada Lovelace was born in London."
NO_TRAINING = {"max_steps": 1, "learning_rate": 0.0}


@pytest.fixture(scope="module")
def link(trained):
    return pipeline("entity-linking", model=trained("link"), device="cpu", dtype="float32")


def get_links(entities):
    return [(entity["word"], entity["kb_id"]) for entity in entities]


def parse_approximate(number):
    return pytest.approx(float(number), abs=1e-4)


def link_name(link, name, **options):
    return link(name, mentions=[(0, len(name))], **options)[0]


def test_one_call_finds_and_links(link):
    first, second = json.loads(json.dumps(link(TEXT)))
    assert first == {
        **{"entity_group": "PER", "word": "Ada Lovelace", "start": 0, "end": 12},
        **{"kb_id": "P1", "kb_name": "Ada Lovelace"},
        **dict.fromkeys(["score", "link_score"], pytest.approx(1, abs=0.2)),
    }
    assert second["kb_id"] == "L3"
    assert link([]) == [] and link(["", " \n", "it rained ."]) == [[], [], []]
    assert list(map(get_links, link(text for text in [TEXT, ""]))) == [
        get_links([first, second]),
        [],
    ]


def test_input_mentions_keep_their_order_and_get_labels(link):
    london, ada, inner = link(
        TEXT, mentions=[(25, 31), {"start": 0, "end": 12}, (4, 12, "X")], top_k=2
    )
    assert get_words_and_labels([london, ada, inner]) == [
        ("London", "LOC"),
        ("Ada Lovelace", "PER"),
        ("Lovelace", "X"),
    ]
    assert london["candidates"][0] == {
        key: london[key] for key in ("kb_id", "kb_name", "link_score")
    }
    assert len(london["candidates"]) == 2 and inner["kb_id"] == "P1"
    answers = link_name(link, "London", top_k=9)["candidates"]
    assert {answer["kb_id"] for answer in answers} == {"L3", "L7", None}
    assert sum(answer["link_score"] for answer in answers) == pytest.approx(1)
    assert list(map(get_links, link([TEXT, TEXT], mentions=[[], [(0, 12)]]))) == [
        [],
        get_links([ada]),
    ]
    assert get_links(link(TEXT, mentions=link(TEXT, top_k=3))) == get_links(link(TEXT))
    assert link("a \u200b", mentions=[(2, 3)])[0]["kb_id"] is None


@pytest.mark.parametrize(
    ("texts", "mentions", "message"),
    [
        (TEXT, [(0, 99)], "outside its text"),
        (TEXT, [(3, 4)], "blank"),
        (TEXT, ["Ada"], "a mention is"),
        ([TEXT, TEXT], [(0, 3), (4, 12)], "a list of mentions for each"),
        ([TEXT, TEXT], [[(0, 3)]], "more texts"),
        (TEXT, [{"start": 0, "end": 3, "candidates": ["Q0"]}], "'Q0' is not in the knowledge base"),
    ],
)
def test_invalid_mentions_raise(texts, mentions, message, link):
    with pytest.raises((TypeError, ValueError), match=message):
        link(texts, mentions=mentions)


def test_the_order_of_candidates_changes_nothing(link):
    ids = [entity["id"] for entity in ENTITIES]
    results = []
    for seed in range(5):
        shuffled_ids = [Random(seed).sample(ids[start:], len(ids) - start) for start in (0, 7)]
        mentions = [{"start": 0, "end": 3, "candidates": shuffled_ids[0]}]
        mentions += [{"start": 25, "end": 31, "candidates": shuffled_ids[1]}]
        results.append(link(TEXT, mentions=mentions, top_k=20))
    assert all(result == results[0] for result in results)
    assert {answer["kb_id"] for answer in results[0][1]["candidates"]} == {*ids[7:], None}


def test_a_text_has_the_same_links_in_a_batch_and_in_threads(link):
    texts = [document.text for document in generate_documents("link", 40, seed=7)]
    batch_results = link(texts)
    with ThreadPoolExecutor(4) as pool:
        for actual, expected in zip(pool.map(link, texts), batch_results, strict=True):
            assert actual == [pytest.approx(entity, abs=1e-4) for entity in expected]


def test_a_long_text_is_not_truncated(link):
    entities = link(f"{TEXT}\n" * 700)
    assert get_links(entities) == get_links(link(TEXT)) * 700


@pytest.mark.parametrize(
    ("name", "expected"),
    {
        **{"NORDIC RAIL": "O1", "Nordic\u00a0Rail": "O1", "Nordik Rail": "O1", "Christiania": "L1"},
        **{"Nueva York": "L4", "Pekín": "L6", "北京大学": "O4", "伦敦": "L3"},
        **{"Quorvex": None, "Oslo Fjord Ferry Lines": None},
    }.items(),
)
def test_aliases_link_in_any_language(name, expected, link):
    assert link_name(link, name)["kb_id"] == expected


def test_nil_mentions_share_a_cluster_by_name(link):
    first = link("Emmy Noether left. Noether left.", mentions=[(0, 12, "PER"), (19, 26, "PER")])
    clusters = [
        entity["nil_cluster"]
        for entity in [*first, link_name(link, "EMMY NOETHER"), link_name(link, "José")]
    ]
    assert clusters[0] == clusters[1] == clusters[2] != clusters[3]
    assert (first[0]["kb_id"], first[0]["kb_name"]) == (None, None)


def test_context_selects_the_sense_or_nil(tmp_path):
    entities = [{"id": "planet", "name": "Mercury"}, {"id": "island", "name": "Java (island)"}]
    entities += [{"id": "language", "name": "Java (language)"}]
    texts = ["[Mercury|X|planet] orbits the sun.", "[Mercury] is a toxic metal."]
    texts += ["We sailed to [Java|X|island].", "We wrote code in [Java|X|language]."]
    data = [parse_markup(f"{number}: {text}") for number in range(60) for text in texts]
    options = {
        "settings": SMALL_SETTINGS,
        "max_steps": 80,
        "learning_rate": 0.01,
        "eval_strategy": "no",
    }
    train("link", data, kb=entities, output=tmp_path, **options)
    link = pipeline("entity-linking", model=tmp_path)
    for document in map(parse_markup, texts):
        [mention] = document.mentions
        assert (
            link(document.text, mentions=[(mention.start, mention.end)])[0]["kb_id"]
            == mention.kb_id
        )


def test_an_added_entity_links_without_retraining(trained, fofe, tmp_path):
    directory = shutil.copytree(trained("link"), tmp_path / "model")
    assert link_name(pipeline("entity-linking", model=directory), "Tromsø")["kb_id"] is None
    assert (
        fofe("kb", "add", directory, "--id", "L9", "--name", "Tromsø", "--aliases", "Romsa")[0] == 0
    )
    assert fofe("kb", "add", directory, "--id", "P9", "--name", "Emmy Noether")[0] == 0
    link = pipeline("entity-linking", model=directory)
    # The training data has Emmy Noether as NIL.
    assert [link_name(link, name)["kb_id"] for name in ("Romsa", "Emmy Noether")] == ["L9", "P9"]


def test_the_kb_is_saved_once_and_stays_readable_after_deletion(trained, tmp_path):
    directory = shutil.copytree(trained("link"), tmp_path / "model")
    assert list(directory.rglob(KB_FILE)) == [directory / KB_FILE] and list(
        directory.glob("checkpoint-*")
    )
    model = FOFEForEntityLinking.from_pretrained(directory)
    model.save_pretrained(directory)
    shutil.rmtree(directory)
    model.save_pretrained(tmp_path / "copy")
    assert len(FOFEForEntityLinking.from_pretrained(tmp_path / "copy").kb) == len(ENTITIES)


def test_keep_kb_out_neither_saves_nor_pushes_the_kb(trained, fofe, tmp_path, hub):
    data = write_jsonl(tmp_path / "data.jsonl", generate_documents("link", 30))
    model = tmp_path / "model"
    flags = ["--init", trained("link"), "--max_steps", 1, "--push_to_hub", "--hub_model_id", "bare"]
    assert (
        fofe("train", "link", "--train", data, "--output", model, "--keep-kb-out", *flags)[0] == 0
    )
    source = tmp_path / "kb.jsonl"
    source.write_text("\n".join(map(json.dumps, ENTITIES)))
    kb = build_kb(source, tmp_path / "kb")
    FOFEForEntityLinking.from_pretrained(model, kb=kb).push_to_hub("bare")
    assert not list(model.rglob(KB_FILE)) and KB_FILE not in hub.repos["tester/bare"].files
    assert not [file for file in hub.repos["tester/bare"].files.values() if b"Countess" in file]

    status, _, errors = fofe("predict", "--model", model, TEXT)
    assert status == 1 and "--kb" in errors
    expected = "[Ada Lovelace PER P1] was born in [London LOC L3].\n"
    assert fofe("predict", "--model", model, "--kb", source, TEXT)[1] == expected
    assert pipeline("entity-linking", model="tester/bare", kb=kb.path)(TEXT)[0]["kb_id"] == "P1"


def test_a_linker_is_also_a_span_model(trained, link):
    _, report = AutoModelForTokenClassification.from_pretrained(
        trained("link"), output_loading_info=True
    )
    assert not any(report.values())
    assert get_words_and_labels(
        pipeline("ner", model=trained("link"))(TEXT)
    ) == get_words_and_labels(link(TEXT))


def test_evaluation_resolves_ids_and_computes_each_metric(trained):
    lines = ["[Oslo|LOC|GEO:31]", "[Bergen|LOC|L2+L1]", "[London|LOC|L3]", "[Acme|ORG|O1]"]
    lines += ["[Nueva York|LOC|Q60]", "[José|PER]"]
    scores = Runner(trained("link")).evaluate([parse_markup(f"{line} left .") for line in lines])[0]
    expected = {"accuracy": 4 / 6, "strict_accuracy": 2 / 6, "linked_accuracy": 3 / 5}
    expected |= {"unseen_accuracy": 0, "candidate_recall": 3 / 5, "recall": 4 / 6}
    assert {name: scores[name] for name in expected} == pytest.approx(expected)


def test_the_error_page_shows_wrong_links_only(trained, fofe, tmp_path):
    lines = ["They went to [Oslo|LOC|GEO:31] .", "They went to [London|LOC|L7] ."]
    data = write_jsonl(tmp_path / "data.jsonl", map(parse_markup, lines))
    page = tmp_path / "page.html"
    assert fofe("evaluate", "--model", trained("link"), "--data", data, "--errors", page)[0] == 0
    assert "London" in page.read_text() and "Oslo" not in page.read_text()


@pytest.mark.parametrize("output_format", ["jsonl", "pubtator", "tac"])
def test_written_links_read_back(output_format, trained, fofe, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/doc.txt").write_text(f"{TEXT}\nEmmy Noether left Oslo")
    command = [
        "predict",
        "--model",
        trained("link"),
        "--input",
        tmp_path / "in",
        "--format",
        output_format,
    ]
    assert fofe(*command, "--output", tmp_path / "out", "--workers", 2)[0] == 0
    [document] = read_documents(tmp_path / "out", source_dir=tmp_path / "in")
    assert [mention.kb_id for mention in document.mentions] == ["P1", "L3", None, "L1"]
    assert bool(document.mentions[2].nil_cluster) == (output_format != "pubtator")


def test_the_command_links_input_mentions_to_their_candidates(trained, fofe, tmp_path):
    path = tmp_path / "in.jsonl"
    mention = {"start": 25, "end": 31, "candidates": ["L3", "L1"]}
    path.write_text(json.dumps({"text": TEXT, "entities": [mention]}))
    assert read_dataset(path)[0]["entities"][0]["candidates"] == ["L3", "L1"]
    flags = ["--input", path, "--given-mentions", "--format", "jsonl"]
    [entity] = json.loads(fofe("predict", "--model", trained("link"), *flags)[1])["entities"]
    assert (entity["word"], entity["kb_name"]) == ("London", "London")


def test_training_reports_or_rejects_unknown_ids(trained, fofe, tmp_path):
    documents = [*generate_documents("link", 30), parse_markup("[Atlantis|LOC|X1] and [Mu|LOC|X2]")]
    flags = ["--output", tmp_path / "out", "--init", trained("link"), "--max_steps", 1]
    data = write_jsonl(tmp_path / "data.jsonl", documents)
    status, _, errors = fofe("train", "link", "--train", data, *flags)
    assert status == 0 and "not in the base, which train as NIL: 2" in errors
    unknown_links = [parse_markup("[Atlantis|LOC|X] sank .")] * 30
    for data, kb, message in [
        (documents, None, "--kb"),
        (generate_documents("ner", 30), ENTITIES, "no mention here has a link"),
        (unknown_links, ENTITIES, "no id of the training data"),
    ]:
        with pytest.raises(InputError, match=message):
            train(
                "link", data, kb=kb, output=tmp_path / "new", settings=SMALL_SETTINGS, **NO_TRAINING
            )


def test_aida_files_are_read_with_their_links(tmp_path):
    rows = [
        "-DOCSTART- (7testb Go)",
        "Go",
        "S\u00e3o\tB\tS\u00e3o Paulo\tS\\u00e3o_Paulo\thttp://x\t9\t/m/0",
    ]
    rows += [
        "Paulo\tI\tS\u00e3o Paulo\tS\\u00e3o_Paulo\thttp://x\t9\t/m/0",
        "Al\tB\tAl\t--NME--",
        "",
        '"',
        "",
    ]
    (tmp_path / "aida.tsv").write_text("\r\n".join(rows * 2), newline="")
    for document in read_documents(tmp_path / "aida.tsv"):
        assert (document.id, document.text) == ("7testb Go", 'Go São Paulo Al\n"')
        assert [(mention.start, mention.end, mention.kb_id) for mention in document.mentions] == [
            (3, 12, "São_Paulo"),
            (13, 15, None),
        ]


def test_fine_tuning_on_other_labels_keeps_the_old_ones_and_their_links(trained, tmp_path):
    data = generate_documents("link", 200, seed=5)
    for document in data:
        document.mentions = [mention for mention in document.mentions if mention.label == "LOC"]
    train("link", data, output=tmp_path, init=trained("link"), max_steps=40, eval_strategy="no")
    assert get_links(pipeline("entity-linking", model=tmp_path)(TEXT))[0] == ("Ada Lovelace", "P1")


def test_a_linker_and_its_kb_of_format_1_give_the_saved_results(tmp_path):
    directory = shutil.copytree(ROOT / "tests/saved/linker-1", tmp_path / "model")
    saved = json.loads((directory / "expected.json").read_text("utf-8"))
    link = pipeline("entity-linking", model=directory, dtype="float32")
    rounded = json.loads(json.dumps(link(saved["text"], top_k=3)), parse_float=parse_approximate)
    assert saved["entities"] == rounded
    assert len(add_to_kb(directory, [{"id": "new", "name": "New"}])) == len(link.model.kb) + 1
