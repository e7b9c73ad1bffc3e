"""Updating and removing the entities of a knowledge base."""

import pytest
from linking import ENTITIES, parse_markup

from fofe_hf.data import InputError
from fofe_hf.kb import KnowledgeBase, add_to_kb, build_kb, remove_from_kb, update_kb

_CONTENT_QUERIES = (
    "SELECT id, name, popularity, stated, types, links, description FROM entities",
    "SELECT id, key, written, kind, count FROM aliases LEFT JOIN entities ON number = entity",
    "SELECT id, key, own FROM other_ids LEFT JOIN entities ON number = entity",
    "SELECT key FROM names",
    *(f"SELECT * FROM {table}" for table in ("in_links", "words", "grams")),
)
LINKED_TEXT = [parse_markup("[Tigerstaden|LOC|L1] and [Oslo|LOC|L1] and [Bergen|LOC|L2]")]


def read_contents(kb):
    """Return all that a knowledge base stores, without its row numbers."""
    return len(kb), [sorted(kb.database.execute(query)) for query in _CONTENT_QUERIES]


@pytest.mark.parametrize("ids", [["P1"], ["O4"], ["L1", "P2", "O3"]])
def test_removal_equals_a_build_without_the_entities(tmp_path, ids):
    kb = remove_from_kb(build_kb(ENTITIES, tmp_path / "edited").path, ids)
    expected = build_kb([item for item in ENTITIES if item["id"] not in ids], tmp_path / "built")
    assert read_contents(kb) == read_contents(expected)
    assert kb.name_index.search("new yorke")[0].key == "new york"


def test_removed_text_leaves_the_file(tmp_path):
    path = remove_from_kb(build_kb(ENTITIES, tmp_path).path, "P1").path
    assert b"ovelace" not in path.read_bytes()


def test_an_update_equals_a_build_with_the_merged_fields(tmp_path):
    changes = {
        "L1": {"id": "L1", "name": "Oslo", "description": "capital of Norway"},
        "L2": {"id": "L2", "name": "Bjørgvin (city)", "links": ["L3", "L4"], "popularity": 0},
        "P1": {"id": "P1", "name": "Ada King", "aliases": ["Ada Byron"]},
    }
    path = build_kb(ENTITIES, tmp_path / "edited").path
    merged = [entity | changes.get(entity["id"], {}) for entity in ENTITIES]
    expected = build_kb(merged, tmp_path / "built")
    assert read_contents(update_kb(path, list(changes.values()))) == read_contents(expected)


def test_an_update_keeps_counted_aliases(tmp_path):
    path = build_kb(ENTITIES, tmp_path, count_aliases=LINKED_TEXT).path
    kb = update_kb(path, [{"id": "L1", "name": "Oslo", "types": ["city"]}])
    uses = [kb.get_aliases(key)[0].uses for key in ("tigerstaden", "oslo", "christiania")]
    assert uses == [1, 1, 3]


def test_a_failed_edit_changes_nothing(tmp_path):
    path = build_kb(ENTITIES, tmp_path).path
    content = path.read_bytes()
    with pytest.raises(InputError, match="no entity with the id 'X1'"):
        remove_from_kb(path, ["P1", "X1"])
    with pytest.raises(InputError, match="no entity with the id 'X1'"):
        update_kb(path, [{"id": "X1", "name": "X"}])
    with pytest.raises(InputError, match="duplicate id 'P1'"):
        update_kb(path, [{"id": "P1", "name": "A"}, {"id": "P1", "name": "B"}])
    with pytest.raises(InputError, match="cannot be empty"):
        remove_from_kb(path, [entity["id"] for entity in ENTITIES])
    assert path.read_bytes() == content


def test_the_commands(fofe, tmp_path):
    kb = build_kb(ENTITIES, tmp_path)
    cache_key = kb.get_cache_key()
    assert fofe("kb", "update", kb.path, "--id", "O2", "--types", "company")[0] == 0
    assert KnowledgeBase(kb.path).get_cache_key() != cache_key
    assert f"{len(ENTITIES) - 2} entities" in fofe("kb", "remove", tmp_path, "P1", "P2")[1]
    entity = KnowledgeBase(kb.path).get_entities(["O2"])["O2"]
    assert (entity.name, entity.types) == ("Acme", ["company"])
    assert "at least --id" in fofe("kb", "update", kb.path, "--name", "Acme")[2]


def test_saving_an_open_base_does_not_undo_later_edits(tmp_path):
    kb = build_kb(ENTITIES, tmp_path)
    add_to_kb(kb.path, [{"id": "X1", "name": "Added"}])
    kb.save(kb.path)
    assert KnowledgeBase(kb.path).resolve("X1") == ("X1",)


def test_commas_are_text_if_another_list_column_has_a_separator(tmp_path):
    source = tmp_path / "kb.csv"
    source.write_text('id,name,aliases,types\n1,Acme,"Acme, Inc.",company|vendor\n')
    assert build_kb(source, tmp_path).get_aliases("acme inc")[0].text == "Acme, Inc."
