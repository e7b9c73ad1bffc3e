"""Linking with no training: the shipped ranker, discovery of listed names, and the interfaces."""

import gc
import json
import logging
import pickle

import pytest
import spacy
from linking import parse_markup
from support import run_python
from transformers import pipeline

import fofe_hf
from fofe_hf.cli import annotators
from fofe_hf.data import Mention
from fofe_hf.kb import build_kb, open_kb
from fofe_hf.linking.general.discovery import NameFinder
from fofe_hf.linking.general.linker import GeneralLinker
from fofe_hf.linking.general.retrieval import CandidateRetriever
from fofe_hf.tasks import Runner

COMPANIES = {
    "C1": "Air Norway AS",
    "C2": "Olsen & Olsen",
    "C3": "Brandvold Laboratories, Inc.",
    "C4": "Nordic Rail Equipment Corporation",
    "C5": "The Haldor Motor Company",
    "C6": "Target Corporation",
    "C7": "The Gap, Inc.",
    "C8": "Tessara GmbH & Co. KG",
    "C9": "青岚科技有限公司",
}
TEXT = "Shares of Haldor Motor rose in Norway after Tessara GmbH signed a deal with Ada Lovelace."
EXPECTED = [
    ("Haldor Motor", "C5"),
    ("Norway", None),
    ("Tessara GmbH", "C8"),
    ("Ada Lovelace", None),
]


def create_linker(entities):
    if isinstance(entities, dict):
        entities = [{"id": entity_id, "name": name} for entity_id, name in entities.items()]
    return GeneralLinker(CandidateRetriever(open_kb(entities)))


def assert_links(linker, markup):
    document = parse_markup(markup)
    predicted_ids = []
    for _, entities, scores in linker.rank_candidates(document.text, document.mentions):
        assert sum(scores) == pytest.approx(1)
        predicted_ids.append([None, *(item.id for item in entities)][scores.index(max(scores))])
    assert predicted_ids == [mention.kb_id for mention in document.mentions]


def find_names(linker, markup, labels=("PER", "ORG", "LOC"), nested=False):
    document = parse_markup(markup)
    mentions = NameFinder(linker, labels).add_mentions(document.text, document.mentions, {}, nested)
    return [(document.text[item.start : item.end], item.label) for item in mentions]


def get_links(entities):
    return [(entity["word"], entity["kb_id"]) for entity in entities]


@pytest.fixture(scope="module")
def companies():
    return create_linker(COMPANIES)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    path = tmp_path_factory.mktemp("companies") / "companies.csv"
    rows = "".join(f'{entity_id},"{name}"\n' for entity_id, name in COMPANIES.items())
    path.write_text(f"id,name\n{rows}", "utf-8")
    return path


@pytest.fixture(scope="module")
def link(source):
    return pipeline("entity-linking", model=fofe_hf.default_model(), kb=source, device="cpu")


@pytest.mark.parametrize(
    "markup",
    [
        "[Haldor|ORG|C5] and [Tessara|ORG|C8] reported a loss.",
        "[BRANDVOLD LABORATORIES|ORG|C3] and [Brandvold Labs Ltd|ORG|C3] reported a loss.",
        "She flew to [Norway|LOC] on [Air Norway|ORG|C1].",
        "She flew to [Norway|GPE] in [1999|DATE].",
        "They asked Mr [Olsen|PERSON] for a comment.",
        "[Mylund Laboratories|ORG] reported a loss.",
        "[Nordic Rail Equipment|ORG|C4] grew. [NRE|ORG|C4] is hiring.",
        "[Norwegian Retail Exchange|ORG] ([NRE|ORG]) grew.",
        "[青岚科技|ORG|C9]和[红杉科技|ORG]",
    ],
)
def test_companies(companies, markup):
    assert_links(companies, markup)


@pytest.mark.parametrize(
    "markup",
    [
        "[Ingrid Haldor|PER|P1] spoke. [Haldor|PER|P1] then left.",
        "[Magnus Haldor|PER] spoke. [Haldor|PER] then left.",
        "[I. Haldor|PER|P1] met [Bill Brandvold|PER|P2] and [T. Haldor|PER].",
    ],
)
def test_people(markup):
    people = {"P1": "Haldor, Ingrid", "P2": "William T. Brandvold", "P3": "Maria Lopez"}
    assert_links(create_linker(people), markup)


def test_a_title_and_an_ampersand_separate_a_person_from_a_company():
    companies = create_linker({"J": "Johnson & Johnson", "A": "Air Canada", "B": "Haldor Inc."})
    assert_links(companies, "Mr [Johnson|PER] flew from [Canada|LOC] on [Air Canada|ORG|A].")


def test_a_terminology_is_found_in_lower_case_and_proper_names_are_not():
    diseases = create_linker(dict(enumerate(["Asthma", "Malaria", "Breast Cancer", "Stroke"], 1)))
    assert find_names(diseases, "He has asthma and malaria.") == [
        ("asthma", "MISC"),
        ("malaria", "MISC"),
    ]
    products = create_linker(dict(enumerate(["Apple", "Windows", "Nintendo Switch"], 1)))
    assert find_names(products, "He ate an apple and cleaned the windows.") == []


def test_numbers_separate_products_and_synonyms_name_countries():
    products = create_linker({"A": "Zephra 12", "B": "Zephra 12 Pro", "C": "Korea, Republic of"})
    assert_links(products, "The [Zephra 12|MISC|A] beats the [Zephra 11|MISC].")
    assert_links(products, "The [Zephra 12 Pro|MISC|B] is sold in [South Korea|LOC|C].")


def test_types_separate_homonyms():
    types = {"P": "person", "L": "city", "O": "company"}
    linker = create_linker([{"id": key, "name": "Haldor", "types": types[key]} for key in types])
    for mention in ("PER|P", "GPE|L", "ORG|O"):
        assert_links(linker, f"It was [Haldor|{mention}] again.")


def test_descriptions_links_and_popularity_separate_homonyms():
    first = {"id": "A", "name": "Haldor"}
    second = {"id": "B", "name": "Haldor"}
    oslo = {"id": "L", "name": "Oslo"}
    described = [
        first | {"description": "violinist and composer of chamber music"},
        second | {"description": "goalkeeper who won the football league"},
    ]
    assert_links(create_linker(described), "The goalkeeper [Haldor|PER|B] left the league.")
    assert_links(create_linker(described), "The composer [Haldor|PER|A] wrote chamber music.")
    linked = [
        first | {"links": ["M"]},
        second | {"links": ["L"]},
        oslo,
        {"id": "M", "name": "Rome"},
    ]
    assert_links(create_linker(linked), "[Haldor|PER|B] lives in [Oslo|LOC|L].")
    assert_links(create_linker(linked), "[Haldor|PER|A] lives in [Rome|LOC|M].")
    popular = [first | {"popularity": 2}, second | {"popularity": 900}]
    assert_links(create_linker(popular), "[Haldor|PER|B] left.")


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ("Tessara's profit rose.", ["Tessara"]),
        ("[Olsen|PER] & [Olsen|PER] reported a loss.", ["Olsen & Olsen"]),
        ("[Nordic Rail|ORG] Equipment reported a loss.", ["Nordic Rail Equipment"]),
        ("She shops at Target and at Gap every week.", ["Target", "Gap"]),
        ("Target practice starts today. Gap years miss the target.", []),
        ("i bought tessara shares", ["tessara"]),
        ("The Oslo Gap Year Fair opened on channel 3 Target today.", []),
        ("Ten Stocks to Target in the Gap", []),
        ("They met [Olsen|PER], [Olsen|PER] said.", ["Olsen", "Olsen"]),
        ("The [Tessara Foundation|ORG] opened.", ["Tessara Foundation"]),
        ("他在青岚科技有限公司工作", ["青岚科技有限公司"]),
    ],
)
def test_listed_names_are_found_where_the_context_allows(companies, markup, expected):
    assert [name for name, _ in find_names(companies, markup)] == expected


def test_found_names_take_the_label_of_their_type(companies):
    markup = "[Olsen|PER] & Olsen grew."
    assert find_names(companies, markup) == [("Olsen & Olsen", "ORG")]
    assert find_names(companies, markup, nested=True) == [
        ("Olsen & Olsen", "ORG"),
        ("Olsen", "PER"),
    ]
    diseases = create_linker([{"id": "D1", "name": "Cystic Fibrosis", "types": ["disease"]}])
    text = "She has cystic fibrosis (CF), and CF is chronic."
    assert find_names(diseases, text, ["Disease"]) == [
        (name, "Disease") for name in ("cystic fibrosis", "CF", "CF")
    ]


def test_a_weak_span_supports_an_ordinary_word(companies):
    weak_mentions = {(0, 6): Mention(0, 6, "ORG", score=0.2)}
    mentions = NameFinder(companies, ["ORG"]).add_mentions("Target fell.", [], weak_mentions, False)
    assert [mention.span for mention in mentions] == [(0, 6)]


def test_the_pipeline_loads_a_span_model_without_warnings(source, caplog, monkeypatch, recwarn):
    monkeypatch.setattr(logging.getLogger("transformers"), "propagate", True)
    link = pipeline("entity-linking", model=fofe_hf.default_model(), kb=str(source), device="cpu")
    assert get_links(link(TEXT)) == EXPECTED
    assert not caplog.records
    # The garbage collector may report resources that earlier tests left open.
    assert [item for item in recwarn if item.category is not ResourceWarning] == []
    with pytest.raises(ValueError, match="pass one, or its source, as kb="):
        pipeline("entity-linking", model=link.model, tokenizer=link.tokenizer)


def test_pipeline_options(link):
    assert link(["", " "]) == [[], []]
    assert not any(entity["kb_id"] for entity in link(TEXT, link_threshold=1))
    assert get_links(link(TEXT, link_threshold=0))[1] == ("Norway", "C1")
    assert get_links(link(TEXT, ignore_labels=["ORG"])) == [EXPECTED[1], EXPECTED[3]]
    with pytest.raises(ValueError, match="link_threshold is 80"):
        link(TEXT, link_threshold=80)
    location, company = link(TEXT, mentions=[(31, 37), (10, 22)], top_k=2)
    assert get_links([company, location]) == EXPECTED[:2]
    assert (company["entity_group"], location["entity_group"]) == ("ORG", "LOC")
    assert [candidate["kb_id"] for candidate in location["candidates"]] == [None, "C1"]
    [entity] = link(TEXT, mentions=[{"start": 10, "end": 22, "candidates": ["C1"]}], top_k=5)
    assert [candidate["kb_id"] for candidate in entity["candidates"]] == [None, "C1"]


def test_the_tagger_matches_the_pipeline_and_outlives_its_temporary_base(link, source):
    data = pickle.dumps(fofe_hf.EntityTagger("en", kb=source))
    gc.collect()
    assert pickle.loads(data)(TEXT) == [pytest.approx(entity, abs=0.02) for entity in link(TEXT)]


def test_the_command_links_without_torch(source):
    script = (
        "import sys; sys.modules['torch'] = sys.modules['transformers'] = None; "
        "from fofe_hf.cli import main; sys.exit(main(sys.argv[1:]))"
    )
    result = run_python("-c", script, "predict", TEXT, "--kb", source, "--format", "jsonl")
    assert get_links(json.loads(result)["entities"]) == EXPECTED


@pytest.mark.parametrize("torch_requirement", [None, "the test asks for it"])
def test_command_flags(fofe, source, tmp_path, monkeypatch, torch_requirement):
    monkeypatch.setattr(annotators, "get_torch_requirement", lambda _: torch_requirement)
    path = tmp_path / "mentions.jsonl"
    path.write_text(json.dumps({"text": TEXT, "entities": [[10, 22, "ORG"]]}))
    command = "predict", "--input", path, "--given-mentions", "--format", "jsonl", "--kb", source
    assert get_links(json.loads(fofe(*command)[1])["entities"]) == EXPECTED[:1]
    assert json.loads(fofe(*command, "--link-threshold", 1)[1])["entities"][0]["kb_id"] is None
    assert "expected 0 to 1" in fofe(*command, "--link-threshold", 80)[2]
    assert "needs a linker or a knowledge base" in fofe("predict", TEXT, "--link-threshold", 0.5)[2]


def test_a_span_model_is_evaluated_as_a_linker(source):
    gold = parse_markup("Shares of [Haldor Motor|ORG|C5] rose in [Norway|LOC|C1].")
    scores, _, _ = Runner("en", kb=source, device="cpu").evaluate([gold])
    assert (scores["accuracy"], scores["candidate_recall"]) == (0.5, 1)


def test_remote_code_carries_the_ranker(link, source, tmp_path):
    link.save_pretrained(tmp_path / "model")
    kb = build_kb(source, tmp_path)
    script = (
        "import json, sys, transformers; sys.modules['fofe_hf'] = None; _, model, kb, text = "
        "sys.argv; link = transformers.pipeline('entity-linking', model, kb=kb, "
        "trust_remote_code=True); print(json.dumps(link(text)))"
    )
    result = run_python("-c", script, tmp_path / "model", kb.path, TEXT)
    assert get_links(json.loads(result)) == EXPECTED


def test_the_spacy_component_sets_and_saves_links(source, tmp_path):
    nlp = spacy.blank("en")
    nlp.add_pipe("fofe", config={"kb": str(source)})
    nlp.to_disk(tmp_path)
    assert (tmp_path / "fofe/knowledge_base.sqlite").exists()
    for language in (nlp, spacy.load(tmp_path)):
        assert [(span.text, span.kb_id_ or None) for span in language(TEXT).ents] == EXPECTED
