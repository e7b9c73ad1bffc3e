"""Matches a name against the aliases of a knowledge base or of training text."""

import json
import math
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from weakref import finalize

from ..core.document import Document, Mention
from ..core.name_keys import fold_name, hash_text
from .knowledge_base import COUNTED, NAME, Alias
from .name_index import INDEX_SCHEMA, NameIndex, NameSimilarity, TermFrequencies

# The features of an entity's best alias, in order. "prior" is its share of the name's uses.
MATCH_FEATURES = (
    *("cosine", "exact", "cased", "name", "query_share", "name_share"),
    *("missing_words", "extra_words", "other_numbers", "uses", "prior"),
)
NO_MATCH = (0.0,) * len(MATCH_FEATURES)
# Words with the same prefix of this length count as equal.
STEM_LENGTH = 4
# The entity id under which unlinked mentions are counted.
NIL_ID = ""
SearchHit = tuple[NameSimilarity, Sequence[Alias]]
IdResolver = Callable[[str], Sequence[str]]
# The number of mentions for each (folded name, entity id).
LinkCounts = Mapping[tuple[str, str], int]


def iter_linked_names(
    text: str, mentions: Iterable[Mention], resolve_id: IdResolver
) -> Iterator[tuple[str, str]]:
    """Yield (mention text, entity id) for each entity that each mention links to."""
    for mention in mentions:
        for entity_id in resolve_id(mention.kb_id) if mention.kb_id else ():
            yield text[mention.start : mention.end], entity_id


def hash_links(text: str, mentions: Iterable[Mention]) -> int:
    """Return the hash that records a linked document as counted."""
    links = [(mention.start, mention.end, mention.kb_id) for mention in mentions if mention.kb_id]
    return hash_text(repr((text, sorted(links))))


def count_links(text: str, mentions: Sequence[Mention], resolve_id: IdResolver) -> LinkCounts:
    """Count a document's mentions by folded name and entity id, which may be `NIL_ID`."""
    links = list(iter_linked_names(text, mentions, resolve_id))
    for mention in mentions:
        if not (mention.kb_id and resolve_id(mention.kb_id)):
            links.append((text[mention.start : mention.end], NIL_ID))
    return Counter((fold_name(name), entity_id) for name, entity_id in links)


@dataclass
class AliasCounts:
    """The names that training text uses for each entity. They are stored with the weights.

    Attributes:
        names: for each folded name, the number of links to each entity id or to `NIL_ID`.
        documents: the `hash_links` value of each counted document.
    """

    names: dict[str, dict[str, int]] = field(default_factory=dict)
    documents: list[int] = field(default_factory=list)

    @classmethod
    def from_bytes(cls, data: bytes) -> "AliasCounts":
        return cls(**json.loads(data)) if data else cls()

    def to_bytes(self) -> bytes:
        return json.dumps(vars(self), sort_keys=True, separators=(",", ":")).encode()

    def count_documents(self, documents: Iterable[Document], resolve_id: IdResolver) -> None:
        """Add the links of the documents that have not been counted."""
        counted_hashes = set(self.documents)
        for document in documents:
            document_hash = hash_links(document.text, document.mentions)
            if document_hash in counted_hashes:
                continue
            counted_hashes.add(document_hash)
            link_counts = count_links(document.text, document.mentions, resolve_id)
            for (key, entity_id), count in link_counts.items():
                uses = self.names.setdefault(key, {})
                uses[entity_id] = uses.get(entity_id, 0) + count
        self.documents = sorted(counted_hashes)

    def get_aliases(self, key: str) -> list[Alias]:
        uses = self.names.get(key, {})
        return [Alias(entity_id, "", COUNTED, count) for entity_id, count in uses.items()]

    def build_index(self, idf_source: TermFrequencies) -> NameIndex:
        """Return an in-memory index of the names."""
        database = sqlite3.connect(":memory:", check_same_thread=False)
        database.executescript(INDEX_SCHEMA)
        database.executemany("INSERT INTO names (key) VALUES (?)", zip(sorted(self.names)))
        index = NameIndex(database, idf_source)
        finalize(index, database.close)
        index.build_postings()
        return index


def compute_match_features(
    name: str, key: str, hits: Iterable[SearchHit], withheld: LinkCounts
) -> dict[str, tuple[float, ...]]:
    """Return the `MATCH_FEATURES` of each entity id, with `withheld` subtracted from the counts.

    Args:
        key: the folded form of `name`.
    """
    query_stems = {word[:STEM_LENGTH] for word in key.split()}
    best_features: dict[str, tuple[float, ...]] = {}
    for similarity, aliases in hits:
        stems = {word[:STEM_LENGTH] for word in similarity.key.split()}
        is_exact = similarity.key == key
        cosine = 1.0 if is_exact else similarity.cosine
        name_features = (
            1.0 if is_exact else similarity.query_share,
            1.0 if is_exact else similarity.name_share,
            min(len(query_stems - stems), 4) / 2,
            min(len(stems - query_stems), 4) / 2,
            any(not stem.isalpha() or len(stem) < 3 for stem in query_stems ^ stems),
        )
        aliases_by_id: dict[str, list[Alias]] = defaultdict(list)
        for alias in aliases:
            aliases_by_id[alias.id].append(alias)
        uses = {}
        for entity_id, entity_aliases in aliases_by_id.items():
            count = sum([alias.uses for alias in entity_aliases])
            uses[entity_id] = max(count - withheld.get((similarity.key, entity_id), 0), 0)
        total_uses = sum(uses.values()) + 0.5
        for entity_id, entity_aliases in aliases_by_id.items():
            kind = max([alias.kind for alias in entity_aliases])
            if uses[entity_id] or kind != COUNTED:
                is_cased = is_exact and any(alias.text == name for alias in entity_aliases)
                features = (
                    *(cosine, is_exact, is_cased, kind == NAME, *name_features),
                    *(math.log1p(uses[entity_id]) / 4, uses[entity_id] / total_uses),
                )
                best_features[entity_id] = max(features, best_features.get(entity_id, NO_MATCH))
    return best_features
