"""Building, extending and searching knowledge bases."""

import gzip
import json
import math
import os
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path, PureWindowsPath
from random import Random

import pytest
from linking import ENTITIES
from support import generate_documents, write_jsonl

from fofe_hf.core.atomic_write import lock_output
from fofe_hf.core.name_keys import extract_ngrams, fold_name
from fofe_hf.data import InputError, Mention
from fofe_hf.kb import KnowledgeBase, add_to_kb, build_kb, sources, tables
from fofe_hf.linking import name_index
from fofe_hf.linking.knowledge_base import format_sqlite_uri

CASES = Path(__file__).with_name("kb_cases")
TABLE = """id,name,aliases,description,links
L1,Oslo,Christiania|Kristiania,"Capital, and port",L2
007,NA,,null,
L2,Bergen,Bjørgvin,,L1|L2
"""
MEDIC = """# A comment, with an id and a name.
#
# Fields:
# DiseaseName\tDiseaseID\tAltDiseaseIDs\tDefinition\tParentIDs\tTreeNumbers\tSynonyms
#
Gout\tMESH:D1\tOMIM:10|DO:DOID:5\t"Painful" joints\tMESH:D2\tC1\tPodagra|Joint Pain
Arthritis\tMESH:D2\tOMIM:10\t\t\tC2\tJoint Pain
"""
OBO = r"""format-version: 1.4
! A comment.

[Typedef]
id: part_of
name: part of

[Term]
id: X:1
name: poly{A} tail\! ! a comment
namespace: sequence
alt_id: X:9
def: "A \"tail\" ! of RNA." [PMID:1]
synonym: "tail; poly|A" RELATED [] {source="Y"}
xref: MESH:D1 "Poly A"
is_a: X:2 {source="Y"} ! region
relationship: part_of X:3 ! mRNA

[Term]
id: X:4
name: obsolete tail
is_obsolete: true
"""


def dump_tables(kb):
    names = ("entities", "aliases", "other_ids", "in_links", "words", "grams")
    return {name: sorted(kb.database.execute(f"SELECT * FROM {name}")) for name in names}


def get_entity_ids(kb, name):
    return sorted({alias.id for alias in kb.get_aliases(fold_name(name))})


def build_from_text(tmp_path, content, name="kb.csv", **options):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return build_kb(tmp_path / name, tmp_path / "kb", overwrite=True, **options)


@pytest.mark.parametrize(
    "names",
    [
        ["Nordic Rail", "NORDIC RAIL", "Nordic\u00a0Rail", "nordic-rail", "Ｎordic  Rail's"],
        ["México", "Me\u0301xico", "MEXICO"],
        ["U.S.A.", "USA", "U. S. A"],
        ["İzmir", "Izmir"],
        ["北京大学", "北京 大学"],
    ],
)
def test_spelling_variants_have_one_key(names):
    assert len(set(map(fold_name, names))) == 1


def test_distinct_names_have_distinct_keys():
    names = ["C", "C++", "C#", "!!!", "?", "Adam", "Adams", "काम", "कम", "バス", "パス", "\ud800x"]
    assert len(set(map(fold_name, names))) == len(names)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("kb.csv", "\ufeff" + TABLE.replace("\n", "\r\n")),
        ("kb.csv", "Places, second draft\n\n" + TABLE + ",,,,\n"),
        ("kb.csv", TABLE.replace(",", ";").replace("Capital;", "Capital,")),
        ("kb.csv", TABLE.replace("|", "; ").replace("id,name,aliases", "ID,Title,Synonyms")),
        ("kb.txt", TABLE.replace(",", "\t").replace("Capital\t", "Capital,").rstrip()),
        ("kb.csv", TABLE.replace("Christiania|Kristiania", "\"['Christiania', 'Kristiania']\"")),
        ("kb.csv.gz", gzip.compress(TABLE.encode())),
        (
            "kb.jsonl",
            '{"id": "L1", "name": "Oslo", "aliases": ["Christiania", {"name": "Kristiania"}],'
            ' "description": "Capital, and port", "links": ["L2"]}\n\n'
            '{"id": "007", "name": "NA", "description": "null", "aliases": null}\n'
            '{"id": "L2", "name": "Bergen", "aliases": "Bjørgvin", "links": ["L1"]}',
        ),
    ],
)
def test_source_dialects_give_the_same_tables(name, content, tmp_path):
    clean = build_from_text(tmp_path, TABLE)
    assert (get_entity_ids(clean, "na"), get_entity_ids(clean, "KRISTIANIA")) == (["007"], ["L1"])
    assert dump_tables(build_from_text(tmp_path, content, name)) == dump_tables(clean)


def test_medic_needs_no_options(tmp_path):
    kb = build_from_text(tmp_path, MEDIC, "medic.tsv")
    assert get_entity_ids(kb, "joint pain") == ["MESH:D1", "MESH:D2"]
    assert kb.get_entities(["MESH:D1"])["MESH:D1"].links == {"MESH:D2"}
    assert kb.resolve("D1") == kb.resolve("MESH:D1") == kb.resolve("DO:DOID:5") == ("MESH:D1",)
    assert (
        kb.resolve("OMIM:10")
        == kb.resolve("D1|D2")
        == kb.resolve("D1+ D2")
        == tuple(get_entity_ids(kb, "joint pain"))
    )
    assert kb.resolve("D9") == kb.resolve("D1+") == kb.resolve("MESH:10") == ()


def test_flags_name_the_columns(fofe, tmp_path):
    (tmp_path / "kb.csv").write_text('ref,term,also\n1,Oslo,"Christiania, Kristiania"\n')
    command = ["kb", "build", tmp_path / "kb.csv", "--output", tmp_path / "kb"]
    assert "--fields" in fofe(*command)[2]
    command += ["--fields", "id=ref", "name=term", "aliases=also"]
    assert "--list-separator" in fofe(*command)[2]
    assert fofe(*command, "--list-separator", ",")[:2] == (
        0,
        "kb holds 1 entities, under 3 names\n",
    )
    assert "--overwrite" in fofe(*command, "--list-separator", ",")[2]


def test_a_wikidata_dump(tmp_path):
    def make_claim(target, rank="normal"):
        value = {"type": "wikibase-entityid", "value": {"id": target}}
        return {"mainsnak": {"datavalue": value}, "rank": rank}

    def make_item(identifier, labels, **fields):
        labels = {code: {"language": code, "value": name} for code, name in labels.items()}
        return {"type": "item", "id": identifier, "labels": labels or [], "claims": [], **fields}

    claims = {
        "P31": [make_claim("Q515")],
        "P1": [make_claim("Q2"), make_claim("Q3", "deprecated"), {"mainsnak": {}}],
    }
    fields = {
        "aliases": {"es": [{"value": "Pekín"}]},
        "claims": claims,
        "sitelinks": {"enwiki": {}},
    }
    items = [
        make_item("Q1", {"zh-hans": "北京", "en": "Beijing", "de": "Peking"}, **fields),
        make_item("Q2", {"de": "Volksrepublik"}, aliases=[], descriptions=[]),
        make_item("Q3", {}),
        make_item("Q4", {"en": "Beijing"}, claims={"P31": [make_claim("Q4167410")]}),
        make_item("P1", {"en": "capital of"}, type="property"),
    ]
    content = "[\n" + ",\n".join(map(json.dumps, items)) + "\n]\n"
    kb = build_from_text(tmp_path, content, "all.json")
    city = kb.get_entities(["Q1"])["Q1"]
    assert (len(kb), city.name, city.popularity) == (2, "Beijing", 1)
    assert (city.types, city.links) == (["Q515"], {"Q515", "Q2"})
    kb = build_from_text(tmp_path, content, "all.json", languages=["zh", "es"])
    assert (len(kb), kb.get_entities(["Q1"])["Q1"].name) == (1, "北京")
    assert (get_entity_ids(kb, "Pekin"), get_entity_ids(kb, "Peking")) == (["Q1"], [])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("kb.csv", TABLE + "L1,Other,,,\n", "kb.csv:5: duplicate id 'L1', which 'Oslo' has"),
        ("kb.csv", "id,name\n", "would be empty"),
        ("kb.csv", "id,name,count\n1,A,1.200\n", "thousands or a fraction"),
        ("kb.jsonl", "", "would be empty"),
        ("kb.csv", TABLE + "L3,,,,\n", "kb.csv:5: an entity with no name"),
        ("kb.csv", TABLE + "NIL7,Other,,,\n", "a way of writing NIL"),
        ("kb.csv", TABLE + "1.2E+11,Other,,,\n", "a spreadsheet has rounded"),
        ("kb.csv", TABLE.encode("cp1252"), "--encoding"),
        ("kb.jsonl", '{"id": 1, "name": "A"}\n{"id": 2, "name"', "kb.jsonl:2: invalid JSON"),
        (
            "kb.jsonl",
            '{"id": 1, "name": "A", "aliases": {"B": -1}}',
            "kb.jsonl:1: expected a count",
        ),
        ("kb.jsonl", '{"id": 1, "name": ["A"]}', "expected text"),
        ("kb.jsonl", json.dumps({"id": 1, "name": "x" * 10_001}), "10,000 characters"),
    ],
)
def test_a_failed_build_names_its_cause_and_leaves_the_file_unchanged(
    name, content, message, tmp_path
):
    original_bytes = build_from_text(tmp_path, TABLE).path.read_bytes()
    with pytest.raises(InputError, match=message):
        build_from_text(tmp_path, content, name)
    assert (tmp_path / "kb").read_bytes() == original_bytes
    assert {file.name for file in tmp_path.iterdir()} == {"kb", "kb.csv", name}


def test_adding_and_building_give_the_same_tables(tmp_path):
    complete_kb = build_kb(ENTITIES, tmp_path / "complete_kb")
    partial_kb = build_kb(ENTITIES[:5], tmp_path / "partial_kb")
    assert dump_tables(add_to_kb(partial_kb.path, ENTITIES[5:])) == dump_tables(complete_kb)
    assert len(partial_kb) == 5 == len(dump_tables(partial_kb)["entities"])
    with pytest.raises(InputError, match="duplicate id 'P1'"):
        add_to_kb(partial_kb.path, [{"id": "new", "name": "New"}, ENTITIES[0]])
    assert dump_tables(KnowledgeBase(partial_kb.path)) == dump_tables(complete_kb)


def test_adding_to_a_large_kb_indexes_the_new_names_only(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "MIN_INCREMENTAL_NAMES", 0)
    build_kb(ENTITIES, tmp_path / "kb")
    kb = add_to_kb(tmp_path / "kb", [{"id": "L9", "name": "Trondheim"}])
    assert [kb.name_index.search(key)[0].key for key in ("trondhiem", "bergn")] == [
        "trondheim",
        "bergen",
    ]


def test_cached_unrelated_and_locked_files_are_not_replaced(tmp_path):
    cached = tmp_path / "hub/models--a--b/snapshots/0"
    cached.mkdir(parents=True)
    kb = build_kb(ENTITIES, tmp_path / "kb")
    kb.save(cached / "knowledge_base.sqlite")
    new_records = [{"id": "new", "name": "New"}]
    with pytest.raises(InputError, match="Hub cache"):
        add_to_kb(cached, new_records)
    (tmp_path / "unrelated").write_text("mine")
    with pytest.raises(InputError, match="no knowledge base"):
        build_kb(new_records, tmp_path / "unrelated", overwrite=True)
    with lock_output(kb.path), pytest.raises(InputError, match="another command"):
        add_to_kb(kb.path, new_records)


def test_a_newer_or_damaged_kb_is_refused(tmp_path):
    path = build_kb(ENTITIES, tmp_path / "kb").path
    (tmp_path / "truncated").write_bytes(path.read_bytes()[:5000])
    with pytest.raises(ValueError, match="damaged"):
        KnowledgeBase(tmp_path / "truncated")
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 99")
    for open_file in (KnowledgeBase, lambda path: add_to_kb(path, [{"id": "new", "name": "New"}])):
        with pytest.raises(ValueError, match="upgrade fofe-hf"):
            open_file(path)


def test_aliases_are_counted_from_linked_text_once(tmp_path):
    documents = generate_documents("link", 50)
    documents[0].text += " Tigerstaden Atlantis"
    end = len(documents[0].text)
    documents[0].mentions.append(Mention(end - 20, end - 9, "LOC", kb_id="GEO:31"))
    documents[0].mentions.append(Mention(end - 8, end, "LOC", kb_id="X"))
    text = write_jsonl(tmp_path / "linked.jsonl", documents)
    kb = build_kb(ENTITIES, tmp_path / "kb", count_aliases=text)
    assert [(alias.id, alias.uses) for alias in kb.get_aliases("tigerstaden")] == [("L1", 1)]
    assert dump_tables(add_to_kb(kb.path, count_aliases=text)) == dump_tables(kb)


@pytest.mark.parametrize("seed", range(3))
def test_search_gives_the_best_cosines_of_a_reference_loop(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(name_index, "NAME_BATCH_SIZE", 70)
    random = Random(seed)

    def generate_name():
        words = ("".join(random.choices("abcdes北京", k=random.randint(2, 7))) for _ in range(2))
        return fold_name(" ".join(words))

    names = sorted({generate_name() for _ in range(300)})
    records = [{"id": f"e{index}", "name": name} for index, name in enumerate(names)]
    kb = build_kb(records, tmp_path / "kb")
    counts = Counter(ngram for name in names for ngram in extract_ngrams(name))

    def sum_weights(ngrams):
        return sum((1 + math.log((1 + len(names)) / (1 + counts[ngram]))) ** 2 for ngram in ngrams)

    for query in [random.choice(names)[:-1].strip() for _ in range(20)]:
        query_ngrams = extract_ngrams(query)
        expected = max(
            sum_weights(query_ngrams & ngrams)
            / math.sqrt(sum_weights(query_ngrams) * sum_weights(ngrams))
            for ngrams in map(extract_ngrams, names)
        )
        actual = max(match.cosine for match in kb.name_index.search(query))
        assert actual == pytest.approx(expected, abs=0.01)


def test_part_of_a_chinese_name_finds_it(tmp_path):
    kb = build_kb([{"id": 1, "name": "北京大学"}, {"id": 2, "name": "上海"}], tmp_path / "kb")
    assert [match.key for match in kb.name_index.search("北京")] == ["北京大学"]


def get_rows(kb, columns):
    return kb.database.execute(f"SELECT {columns} FROM entities ORDER BY number").fetchall()


def get_alias_texts(kb):
    return {text for (text,) in kb.database.execute("SELECT written FROM aliases WHERE kind = 1")}


def test_the_list_separator_is_detected_for_each_column(tmp_path, monkeypatch):
    kb = build_kb(CASES / "kb_mixed_separators.csv", tmp_path)
    assert get_alias_texts(kb) == {"Acme Inc", "ACME Corp", "Bolt Ltd", "Bolt plc"}
    assert kb.get_entities(["A1"])["A1"].types == ["org", "company"]

    content = 'id,name,aliases,types\n1,A,,\n2,B,"C,D",x|y\n'
    monkeypatch.setattr(sources, "ROW_BATCH_SIZE", 1)
    with pytest.raises(InputError, match="commas in the column 'aliases'"):
        build_from_text(tmp_path, content.replace("x|y", "x"))
    for separator, expected in [(",", {"C", "D"}), ("|", {"C,D"}), (None, {"C,D"})]:
        kb = build_from_text(tmp_path, content, list_separator=separator)
        assert get_alias_texts(kb) == expected
        assert kb.get_entities(["2"])["2"].types == ["x", "y"]


def test_line_breaks_separate_list_items(tmp_path):
    kb = build_kb(CASES / "kb_newline_aliases.csv", tmp_path)
    assert get_alias_texts(kb) == {"Acme Inc", "ACME Corp"}
    kb = build_kb([{"id": 1, "name": "A", "aliases": "B; C\r\nD"}], tmp_path / "kb")
    assert get_alias_texts(kb) == {"B; C", "D"}


def test_a_hash_sign_in_a_cell_is_text(tmp_path):
    kb = build_kb(CASES / "kb_hash_line.csv", tmp_path)
    assert get_rows(kb, "id, description") == [
        ("A1", "Intro\n# History\nFounded 1900"),
        ("#2", "x"),
    ]


def test_a_full_name_takes_precedence_over_a_title(tmp_path):
    kb = build_kb(CASES / "kb_job_title.csv", tmp_path)
    assert get_rows(kb, "name") == [("Ada Lovelace",), ("Tim Cook",)]


@pytest.mark.parametrize(
    ("columns", "candidates"),
    [
        ("id,title,person_name,age", "title, person_name"),
        ("id,first_name,last_name,title", "first_name, last_name, title"),
        ("code,name,region_id,age", "code, region_id"),
    ],
)
def test_ambiguous_columns_are_listed(columns, candidates, tmp_path):
    record = dict(zip(columns.split(","), "abcd", strict=True))
    for name, content in [("kb.csv", f"{columns}\na,b,c,d\n"), ("kb.jsonl", json.dumps(record))]:
        with pytest.raises(InputError, match=f"any of {candidates}; .*--fields"):
            build_from_text(tmp_path, content, name)


def test_a_table_without_a_header_is_rejected(tmp_path):
    with pytest.raises(InputError, match=r"no header; add a header row with .* id and name$"):
        build_kb(CASES / "kb_no_header.csv", tmp_path)
    with pytest.raises(InputError, match="add a header row"):
        build_from_text(tmp_path, "oslo,Oslo\nbergen,Bergen\n")


def test_obo_terms(tmp_path):
    kb = build_kb(CASES / "terms.obo", tmp_path)
    assert get_rows(kb, "id, name, links") == [
        ("X:1", "hip pain", '["X:2"]'),
        ("X:2", "pain", "[]"),
    ]
    assert get_alias_texts(kb) == {"coxalgia"}

    kb = build_from_text(tmp_path, OBO.replace("\n", "\r\n"), "ontology.txt")
    assert get_rows(kb, "id, name, description, types, links") == [
        ("X:1", "poly{A} tail!", 'A "tail" ! of RNA.', '["sequence"]', '["X:2","X:3"]')
    ]
    assert get_alias_texts(kb) == {"tail; poly|A"}
    assert kb.resolve("X:9") == kb.resolve("MESH:D1") == ("X:1",)


def test_wikidata_language_variants_and_internal_pages(tmp_path):
    kb = build_kb(CASES / "wikidata_variant.json", tmp_path)
    expected = [("Q1", "Harbor Town", "plain text"), ("Q3", "Velora", "")]
    assert get_rows(kb, "id, name, description") == expected

    def make_item(identifier, descriptions):
        terms = {code: {"value": text} for code, text in descriptions.items()}
        return {"id": identifier, "labels": {"en": {"value": "Name"}}, "descriptions": terms}

    items = [
        make_item("Q1", {"en-gb": "harbour", "en": "harbor", "es": "puerto"}),
        make_item("Q2", {"en": "Wikimedia set index article"}),
    ]
    kb = build_kb(items, tmp_path / "kb", languages=["en", "es"])
    assert get_rows(kb, "id, description") == [("Q1", "harbor puerto")]


def test_commas_join_ids_but_do_not_split_titles(tmp_path):
    ids = ["D1", "D2", "Paris", "Texas", "Austin,_Texas"]
    kb = build_kb([{"id": identifier, "name": "name"} for identifier in ids], tmp_path)
    for composite in ("D1,D2", "D1, D2", "MESH:D1,MESH:D2", "D1,D9|D2"):
        assert kb.resolve(composite) == ("D1", "D2")
    assert kb.resolve("Paris,Texas") == ("Paris", "Texas")
    assert kb.resolve("wiki:Austin,_Texas") == ("Austin,_Texas",)
    assert kb.resolve("Paris,_Texas") == kb.resolve("Paris, Texas") == kb.resolve("D1,") == ()


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="lists open files through /proc")
def test_an_open_file_is_never_replaced(tmp_path, monkeypatch):
    replace = os.replace

    def replace_like_windows(source, target):
        open_paths = {os.path.realpath(path) for path in Path("/proc/self/fd").iterdir()}
        if open_paths & {str(source), str(target)}:
            raise PermissionError(f"{target} is in use")
        replace(source, target)

    monkeypatch.setattr(os, "replace", replace_like_windows)
    first = build_kb(ENTITIES[:5], tmp_path)
    second = add_to_kb(first.path, ENTITIES[5:])
    third = build_kb(ENTITIES[:1], tmp_path, overwrite=True)
    assert [kb.resolve("O1") for kb in (first, second, third)] == [(), ("O1",), ()]
    assert second.name_index.search("bergn")[0].key == "bergen"
    assert second.get_entities(["L2"])["L2"].name == "Bergen"
    other = build_kb(ENTITIES[:1], tmp_path / "other.sqlite")
    second.save(other.path)
    assert len(KnowledgeBase(other.path)) == len(ENTITIES)


def test_sqlite_uris_have_an_empty_authority(tmp_path):
    unc_path = PureWindowsPath(r"\\server\share\my kb.sqlite")
    assert format_sqlite_uri(unc_path) == "file:////server/share/my%20kb.sqlite"
    assert format_sqlite_uri(PureWindowsPath(r"C:\kb.sqlite")) == "file:///C:/kb.sqlite"
    assert len(build_kb(ENTITIES, tmp_path / "100% é?#")) == len(ENTITIES)


def test_an_old_sqlite_is_reported(tmp_path, monkeypatch):
    kb = build_kb(ENTITIES, tmp_path)
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 31, 1))
    with pytest.raises(InputError, match=r"SQLite 3\.35"):
        build_kb(ENTITIES, tmp_path / "kb")
    with pytest.raises(InputError, match=r"SQLite 3\.35"):
        KnowledgeBase(kb.path)
