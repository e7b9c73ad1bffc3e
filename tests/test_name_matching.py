"""Parsing, aligning and retrieving names for the general linker."""

import pytest

from fofe_hf.kb import open_kb
from fofe_hf.linking.general import retrieval
from fofe_hf.linking.general.alignment import Alignment, is_one_edit_apart
from fofe_hf.linking.general.antecedents import find_antecedents
from fofe_hf.linking.general.context import CONTEXT_FEATURES
from fofe_hf.linking.general.entity_types import TypeClass, classify_type
from fofe_hf.linking.general.name_features import NAME_FEATURES, compare_names
from fofe_hf.linking.general.names import parse_name
from fofe_hf.linking.general.ranker import load_ranker
from fofe_hf.linking.general.retrieval import CANDIDATE_FEATURES, CandidateRetriever, NameQuery


@pytest.mark.parametrize(
    ("name", "core_key", "legal_form"),
    [
        ("Nordvik Rail, Inc.", "nordvik rail", "incorporated"),
        ("Haldor GmbH & Co. KG", "haldor", "gmbh company kg"),
        ("The Brandvold Company", "brandvold", "company"),
        ("Officine Tessara S.p.A.", "officine tessara", "spa"),
        ("Fjordline A/S", "fjordline", "as"),
        ("PT Sinar Laut Tbk", "sinar laut", "pt tbk"),
        ("Mercury (planet)", "mercury", ""),
        ("Dr. Ada Lovelace", "ada lovelace", ""),
        ("Limited", "limited", ""),
        ("青岚科技有限公司", "青岚科技", "有限公司"),
    ],
)
def test_legal_forms_are_separated_from_names(name, core_key, legal_form):
    parsed = parse_name(name)
    assert (parsed.core_key, parsed.legal_form) == (core_key, legal_form)


@pytest.mark.parametrize(
    ("mention", "name", "expected"),
    [
        ("NRB", "The Nordic Rail Bank plc", "ACRONYM"),
        ("NRC", "Nordic Rail Corporation", "ACRONYM"),
        ("N.R. Bank", "Nordic Rail Bank", "ACRONYM EXACT"),
        ("Nordic Rail Bank", "NRB AG", "ACRONYM ACRONYM ACRONYM"),
        ("A. Lovelace", "Lovelace, Ada", "INITIAL EXACT"),
        ("Bill Haldor", "William Haldor", "NICKNAME EXACT"),
        ("Fjord Line", "Fjordline", "JOINED JOINED"),
        ("Brandvlod", "Brandvold", "TYPO"),
        ("allergies", "Allergy", "PLURAL"),
        ("Apollo 12", "Apollo 11", "EXACT NONE"),
        ("Type II", "type 2", "EXACT EXACT"),
    ],
)
def test_word_alignment(mention, name, expected):
    matches = Alignment(parse_name(mention), parse_name(name)).mention_matches
    assert " ".join(match.name for match in matches) == expected


def test_edit_distance():
    assert all(is_one_edit_apart("rail", other) for other in ("rai", "trail", "rial", "nail"))
    assert not any(is_one_edit_apart("rail", other) for other in ("ra", "liar", "tails"))


@pytest.mark.parametrize(
    ("type_class", "type_names"),
    [
        (TypeClass.PERSON, ["PER", "PERSON", "PER.NAM", "human", "Q5", "dbo:SoccerPlayer", "人名"]),
        (TypeClass.ORGANIZATION, ["ORG", "Companies", "public company", "bank of a country"]),
        (TypeClass.LOCATION, ["LOC", "GPE", "FAC", "cities", "sovereign state"]),
        (TypeClass.OTHER, ["MISC", "NORP", "PRODUCT", "WORK_OF_ART", "Nervous system disease"]),
        (None, ["", "Tier 1"]),
    ],
)
def test_labels_and_types_share_classes(type_class, type_names):
    assert list(map(classify_type, type_names)) == [type_class] * len(type_names)


def test_antecedents_are_longer_names_with_the_nearest_preceding_first():
    names = ["Haldor", "Ada Haldor", "Nordic Rail", "Tor Haldor", "Haldor", "NR", "Oslo"]
    assert find_antecedents(names) == [[1, 3], [], [], [], [3, 1], [2], []]


@pytest.mark.parametrize("max_small_base_names", [0, 100])
def test_acronyms_and_short_names_are_retrieved(monkeypatch, max_small_base_names):
    monkeypatch.setattr(retrieval, "MAX_SMALL_BASE_NAMES", max_small_base_names)
    names = ["The Nordic Rail Bank plc", "Haldor Motor Company", "QXT Inc.", "Russian Federation"]
    retriever = CandidateRetriever(open_kb([{"id": name, "name": name} for name in names]))
    for mention, name in zip(["NRB", "Haldor", "Quix Xeno Tools", "Russia"], names, strict=True):
        profiles = retriever.find_candidates(NameQuery(mention, "ORG")).profiles
        assert [profile.entity.name for profile in profiles] == [name]


@pytest.mark.parametrize("name", ["", "!!!", "The", "(x)", "of", ", Inc.", "é" * 900, "A " * 300])
def test_unusual_names_have_all_features(name):
    for other in (name, "Nordic Rail", "NR"):
        for pair in ((name, other), (other, name)):
            assert len(compare_names(*map(parse_name, pair)).features) == len(NAME_FEATURES)


def test_the_shipped_weights_match_the_features():
    name_network, context_network = load_ranker()
    assert len(name_network.hidden_weights) == len(CANDIDATE_FEATURES)
    assert len(context_network.hidden_weights) == len(CANDIDATE_FEATURES + CONTEXT_FEATURES) + 1
