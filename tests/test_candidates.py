"""Mention forms, candidate generation and coherence features."""

from collections import Counter
from random import Random
from types import SimpleNamespace

import numpy as np
import pytest
from linking import ENTITIES, parse_markup

from fofe_hf.kb import build_kb
from fofe_hf.linking.candidate_set import FEATURES
from fofe_hf.linking.candidates import CandidateFinder
from fofe_hf.linking.coherence import PAGERANK_DAMPING, PAGERANK_STEPS, compute_coherence
from fofe_hf.linking.mention_forms import find_mention_forms
from fofe_hf.linking.name_matches import AliasCounts


@pytest.fixture(scope="module")
def finder(tmp_path_factory):
    return CandidateFinder(build_kb(ENTITIES, tmp_path_factory.mktemp("kb")), AliasCounts())


def find_last_candidates(finder, text, gold=False):
    document = parse_markup(text)
    return list(finder(document.text, document.mentions, gold))[-1]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("the firm Nordic Rail (NR) grew, and [NR] hired", "Nordic Rail"),
        ("[Nordic Rail] ( [NR] ) and classic [NR trains]", "Nordic Rail trains"),
        ("[myotonic dystrophy] (DM; see below) is [DM]", "myotonic dystrophy"),
        ("[WHO] (World Health Organization) said [WHO]", "World Health Organization"),
        ("[北京大学]（PKU）的[PKU]", "北京大学"),
        ("[Pete Sampras] ([USA]) beat [USA]", "USA"),
        ("[Ada Lovelace|PER] met [Alan Turing|PER]. [Lovelace|PER] left", "Ada Lovelace"),
        ("[New York|LOC] is far from [York|PER]", "York"),
        ("[breast cancer] is a [cancer]", "cancer"),
        ("[北京大学|ORG]在[北京|ORG]", "北京大学"),
        ("[Acme|ORG.NAM] hired [José|PER.NAM] as [the firm|ORG.NOM] grew", "Acme"),
        ("[the firm|ORG.NOM] grew", "the firm"),
    ],
)
def test_a_mention_is_looked_up_by_its_full_name(text, expected):
    document = parse_markup(text)
    assert find_mention_forms(document.text, document.mentions)[-1].full_name == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[NORDIC RAIL]", ["O1"]),
        ("[Nordic\u00a0Rail]", ["O1"]),
        ("[Nordik Rails]", ["O1"]),
        ("[London]", ["L3", "L7"]),
        ("[Pekin]", ["L6"]),
        ("[紐約] or [纽约]", ["L4"]),
        ("[Xyzzy]", []),
        ('[" OR * NEAR( -- \0 \ud800]', []),
    ],
)
def test_exact_and_fuzzy_candidates(text, expected, finder):
    assert [entity.id for entity in find_last_candidates(finder, text).entities] == expected


def test_a_counted_documents_own_links_are_withheld(tmp_path):
    texts = ["[Tigerstaden|LOC|L1]", "so [Tigerstaden|LOC|L1]", "[Bjørgvin|LOC|L2]"]
    documents = list(map(parse_markup, texts))
    alias_counts = AliasCounts()
    kb = build_kb(ENTITIES, tmp_path / "kb", count_aliases=documents)
    alias_counts.count_documents(documents * 2, kb.resolve)
    finder = CandidateFinder(kb, AliasCounts.from_bytes(alias_counts.to_bytes()))
    assert find_last_candidates(finder, texts[2]).entities[0].id == "L2"
    assert find_last_candidates(finder, texts[2], gold=True).correct_mask == [False]
    columns = [FEATURES.index(f"first_{source}_uses") for source in ("base", "usage")]
    for gold, uses in [(False, 2), (True, 1)]:
        features = find_last_candidates(finder, texts[0], gold).features[0, columns]
        assert np.expm1(4 * features) == pytest.approx([uses, uses])


@pytest.mark.parametrize("seed", range(10))
def test_coherence_equals_a_reference_loop(seed):
    random = Random(seed)
    ids = list("abcdefghij")
    all_entities = [
        SimpleNamespace(id=key, links=frozenset(random.sample([*ids, "z"], seed % 4)) - {key})
        for key in ids
    ]
    names = random.choices("pqrs", k=5)
    candidates = [random.sample(all_entities, random.randint(0, 4)) for _ in names]
    priors = [np.array([random.random() for _ in group]) for group in candidates]
    links = {entity.id: entity.links for group in candidates for entity in group}
    neighbors = {
        node: [other for other in links if other in links[node] or node in links[other]]
        for node in links
    }
    tables = compute_coherence(names, candidates, priors)
    for name, group, table in zip(names, candidates, tables, strict=True):
        other_priors = [
            Counter({entity.id: prior for entity, prior in zip(entities, values, strict=True)})
            for other_name, entities, values in zip(names, candidates, priors, strict=True)
            if other_name != name
        ]
        for entity, row in zip(group, table, strict=True):
            support = [sum(prior[node] for node in neighbors[entity.id]) for prior in other_priors]
            mass = {node: sum(prior[node] for prior in other_priors) for node in links}
            own_prior = mass[entity.id]
            pagerank = 0
            for _ in range(PAGERANK_STEPS):
                mass = {
                    node: PAGERANK_DAMPING
                    * sum(mass[other] / len(neighbors[other]) for other in neighbors[node])
                    for node in links
                }
                pagerank += mass[entity.id]
            expected = [sum(map(bool, support)), 4 * sum(support), 4 * own_prior, 10 * pagerank]
            assert np.expm1(2 * row[:4]) == pytest.approx(expected, abs=1e-3)
