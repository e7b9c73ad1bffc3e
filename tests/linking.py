"""A small knowledge base for the synthetic data, and helpers that create linked documents."""

from dataclasses import replace

from fofe_hf.data import Document, Mention

ENTITIES = [
    {"id": "P1", "name": "Ada Lovelace", "aliases": ["Countess of Lovelace"], "links": ["L3"]},
    {"id": "P2", "name": "Alan Turing", "description": "mathematician", "links": ["L3"]},
    {"id": "P3", "name": "Grace Hopper", "links": ["L4"]},
    {"id": "P6", "name": "Lu Xun", "aliases": ["鲁迅"], "links": ["L6"]},
    {"id": "L1", "name": "Oslo", "aliases": {"Christiania": 3}, "alt_ids": ["GEO:31"]},
    {"id": "L2", "name": "Bergen", "types": ["city"], "links": ["L1"]},
    {"id": "L3", "name": "London", "aliases": ["Londres", "伦敦"], "popularity": 90},
    {"id": "L7", "name": "London (Ontario)", "description": "city in Canada", "popularity": 2},
    {"id": "L4", "name": "New York", "aliases": ["Nueva York", "纽约"]},
    {"id": "L5", "name": "İzmir"},
    {"id": "L6", "name": "Beijing", "aliases": ["北京", "Pekín"]},
    {"id": "O1", "name": "Nordic Rail", "types": ["company"], "links": ["L1"]},
    {"id": "O2", "name": "Acme"},
    {"id": "O3", "name": "Red Lake Bank"},
    {"id": "O4", "name": "Peking University", "aliases": ["北京大学"]},
]
ID_BY_NAME = {
    name: entity["id"]
    for entity in ENTITIES
    for name in [entity["name"], *entity.get("aliases", ())]
}


def with_links(document):
    """Return `document` with each mention linked to the entity that has its text as a name."""
    mentions = [
        mention._replace(kb_id=ID_BY_NAME.get(document.text[mention.start : mention.end]))
        for mention in document.mentions
    ]
    return replace(document, mentions=mentions)


def parse_markup(markup):
    """Return the document for a text with bracketed mentions, as in [Oslo|LOC|L1]."""
    document = Document("", "")
    for index, segment in enumerate(markup.replace("]", "[").split("[")):
        text, label, kb_id = [*segment.split("|"), None, None][:3]
        if index % 2:
            start = len(document.text)
            document.mentions.append(Mention(start, start + len(text), label or "X", kb_id=kb_id))
        document.text += text
    return document
