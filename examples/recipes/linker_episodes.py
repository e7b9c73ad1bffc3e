"""Samples knowledge bases, in the styles that users' lists have, with passages to link to them."""

import json
import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from random import Random
from typing import NamedTuple

from linker_corpus import UNLISTED_PREFIX
from wikipedia_links import read_anchor_counts, read_leads

from fofe_hf.core.document import Document, Mention
from fofe_hf.core.name_keys import fold_name, strip_plural, strip_qualifier
from fofe_hf.data.offsets import parse_link_id
from fofe_hf.linking.general.names import Role, parse_name
from fofe_hf.linking.general.word_lists import INDUSTRY_WORDS, NICKNAME_PAIRS

LABELS = ("PER", "ORG", "LOC", "MISC")
LEGAL_FORMS = (
    *(", Inc.", " Inc.", " Inc", " Corporation", " Corp.", " Company", " Ltd", " Limited", " plc"),
    *(" LLC", " AG", " S.A.", " N.V.", " GmbH & Co. KG", " Co., Ltd.", " & Co.", " S.p.A."),
)
GENERIC_SUFFIXES = ("Group", "Holdings", "International", "Enterprises")
INDUSTRY_SUFFIXES = sorted(word.title() for word in INDUSTRY_WORDS if word.isascii())
POLITY_PREFIXES = ("Republic of", "City of", "State of", "Federal Republic of", "Kingdom of")
NICKNAMES = dict(sorted(NICKNAME_PAIRS))
MAX_INCLUSION_PROBABILITY = 0.55
# The share of entities that get a homonym, in a base with fields that can tell the two apart.
HOMONYM_RATE = 0.2
NAMESAKE_RATE = 0.04
_CAPITALIZED_PHRASE = r"([A-Z][^\s(),;]*(?:,? (?:of|and|&|the|de|von|[A-Z][^\s(),;]*))*)"
_OFFICIAL_NAME = re.compile(rf"officially (?:known as )?(?:the )?{_CAPITALIZED_PHRASE}")
_LEADING_NAME = re.compile(rf"(?:The )?{_CAPITALIZED_PHRASE}")


@dataclass
class CorpusEntity:
    """A link target, with the labels of its mentions and the documents that mention it."""

    title: str
    labels: Counter[str] = field(default_factory=Counter)
    documents: set[str] = field(default_factory=set)
    anchors: Counter[str] = field(default_factory=Counter)
    neighbors: list[tuple[str, str]] = field(default_factory=list)
    description: str = ""
    written_names: Counter[str] = field(default_factory=Counter)

    @property
    def label(self) -> str:
        """The most common label; "" for a concept, which the span model does not label."""
        named = Counter({label: count for label, count in self.labels.items() if label})
        return named.most_common(1)[0][0] if named else ""

    @property
    def popularity(self) -> int:
        return len(self.documents) + self.anchors.total()


class BaseStyle(NamedTuple):
    """Which entities a base samples, and which fields it has.

    Attributes:
        label: the only label of its entities, or None for all.
        rate: the inclusion probability of an entity with popularity 1.
        aliases: "none", "listed" or "counted".
        is_formal: names are legal or official ones.
    """

    label: str | None
    rate: float
    aliases: str = "none"
    is_formal: bool = False
    has_types: bool = False
    has_details: bool = False


def get_merge_key(title: str) -> str:
    """Return a key that equates titles which are probably redirects to each other."""
    qualifier = title[len(strip_qualifier(title)) :]
    return strip_plural(parse_name(title).core_key).replace(" ", "") + fold_name(qualifier)


class Corpus:
    """The passages of linker_corpus.py, and their entities by merged id."""

    def __init__(self, path: Path, data: Path) -> None:
        anchor_counts = read_anchor_counts(data / "el/enwiki-links/derived-anchors.tsv.gz")
        leads = read_leads(data / "el/enwiki-leads/leads.tsv.gz")
        self.anchor_counts = anchor_counts
        self.leads = leads
        self.passages: list[Document] = []
        self.unmerged_passages: list[Document] = []
        self.entities: dict[str, CorpusEntity] = {}
        ids = {}
        for record in map(json.loads, path.read_text("utf-8").split("\n")[:-1]):
            passage = Document(record["id"], record["text"])
            mentions = [Mention(*item[:3], kb_id=item[3]) for item in record["mentions"]]
            self.unmerged_passages.append(Document(passage.id, passage.text, mentions))
            for start, end, label, title in record["mentions"]:
                if title and title not in ids:
                    is_unlisted = title.startswith(UNLISTED_PREFIX)
                    ids[title] = title if is_unlisted else f"E:{get_merge_key(title)}"
                    name = passage.text[start:end] if is_unlisted else title
                    entity = self.entities.setdefault(ids[title], CorpusEntity(name))
                    entity.anchors.update(anchor_counts.get(title, {}))
                    entity.description = entity.description or leads.get(title, "")
                if title:
                    self.entities[ids[title]].labels[label] += 1
                    self.entities[ids[title]].written_names[passage.text[start:end]] += 1
                    self.entities[ids[title]].documents.add(passage.id)
                passage.mentions.append(Mention(start, end, label, kb_id=ids.get(title)))
            linked_ids = [mention.kb_id for mention in passage.mentions if mention.kb_id]
            for first, second in pairwise(linked_ids):
                self.entities[first].neighbors.append((second, passage.id))
            self.passages.append(passage)
        self.anchor_totals = Counter()
        for entity in self.entities.values():
            self.anchor_totals.update(entity.anchors)
            self.anchor_totals.update(entity.written_names)
        self.first_words = {label: [] for label in (*LABELS, "")}
        for entity in self.entities.values():
            if len(words := entity.title.split()) == 2:
                self.first_words[entity.label].append(words[0])

    def is_probable_redirect(self, entity_id: str, gold_id: str) -> bool:
        """Return whether two ids may be one article, which makes the first no reliable negative."""
        if gold_id not in self.entities or entity_id not in self.entities:
            return False
        entity = self.entities[entity_id]
        gold = self.entities[gold_id]
        if gold_id.startswith(UNLISTED_PREFIX) or entity_id.startswith(UNLISTED_PREFIX):
            return get_merge_key(entity.title) == get_merge_key(gold.title)
        short, long = sorted((entity, gold), key=lambda item: len(item.title))
        if short.title.isupper():
            return short.title in long.anchors or long.title in short.anchors
        is_comparable = entity.label == gold.label and "(" not in short.title + long.title
        return is_comparable and (short.title in long.anchors or long.title in short.anchors)


def find_official_name(entity: CorpusEntity) -> str | None:
    """Return the longer name with which an article's first sentence introduces its subject."""
    lead = re.sub(r' "[^"]*"', "", entity.description)
    match = _OFFICIAL_NAME.search(lead[:200]) or _LEADING_NAME.match(lead)
    title_words = set(fold_name(strip_qualifier(entity.title)).split())
    return match[1] if match and title_words < set(fold_name(match[1]).split()) else None


def formalize_name(name: str, label: str, corpus: Corpus, random: Random) -> str:
    """Return `name` as a register would list it."""
    words = name.split()
    draw = random.random()
    if label == "ORG" and not parse_name(name).legal_form:
        if len(words) <= 2 and draw < 0.4:
            name += f" {random.choice(INDUSTRY_SUFFIXES)}"
        elif len(words) == 1 and draw < 0.65:  # A founder's given name, or a word such as "Royal".
            name = f"{random.choice(corpus.first_words[random.choice(['ORG', 'PER'])])} {name}"
        if random.random() < 0.2:
            name += f" {random.choice(GENERIC_SUFFIXES)}"
        if random.random() < 0.1 and words[0] != "The":
            name = f"The {name}"
        return name + random.choice(LEGAL_FORMS) if random.random() < 0.85 else name
    if label == "PER" and len(words) == 2:
        first, last = words
        if random.random() < 0.4:
            first = NICKNAMES.get(first.lower(), first).title()
        if draw < 0.5:
            middle = random.choice(corpus.first_words["PER"])
            first += f" {middle}" if draw < 0.25 else f" {middle[0]}."
        if random.random() < 0.2:
            return f"{last}, {first}"
        return f"{first} {last} Jr." if random.random() < 0.04 else f"{first} {last}"
    if label == "LOC" and len(words) <= 2 and "," not in name and draw < 0.35:
        if draw < 0.05:
            return f"{name} Province"
        prefix = random.choice(POLITY_PREFIXES)
        return f"{name}, {prefix}" if draw < 0.1 else f"{prefix} {name}"
    return name


def sample_base(corpus: Corpus, style: BaseStyle, passages: list[Document], random: Random) -> list:
    """Return the records of a base. Popular entities are more probable, as in users' lists."""
    document_ids = {passage.id for passage in passages}
    names = (
        passage.text[mention.start : mention.end]
        for passage in passages
        for mention in passage.mentions
        if mention.label == "ORG"
    )
    makers = sorted({name for name in names if name.isalpha()})
    records = []
    for entity_id, entity in corpus.entities.items():
        probability = min(style.rate * entity.popularity**0.7, MAX_INCLUSION_PROBABILITY)
        if random.random() >= probability or style.label not in (None, entity.label):
            continue
        name = entity.title
        if style.is_formal or random.random() < 0.3:
            name = strip_qualifier(name)
        if style.is_formal:
            official_name = find_official_name(entity) if random.random() < 0.7 else None
            name = official_name or formalize_name(name, entity.label, corpus, random)
            if entity.label == "MISC" and makers and random.random() < 0.3:
                name = f"{random.choice(makers)} {name}"  # As a catalog lists a product.
        if style.is_formal and random.random() < 0.12:
            name = name.upper()
        elif not entity.label and random.random() < 0.1 and len(words := name.split()) == 2:
            name = f"{words[1]}, {words[0]}".title()  # As in a thesaurus.
        record = {"id": entity_id, "name": name}
        anchors = {text: count for text, count in entity.anchors.items() if random.random() < 0.8}
        if style.aliases == "counted":
            record["aliases"] = anchors
        elif style.aliases == "listed":
            record["aliases"] = [
                text
                for text, count in (entity.anchors + entity.written_names).items()
                if count > 0.7 * corpus.anchor_totals[text] and random.random() < 0.6
            ]
            if random.random() < 0.4:  # The name in use is a synonym of an unrelated heading.
                record["aliases"].append(name)
                record["name"] = " ".join(random.sample(corpus.first_words[entity.label], 2))
        if style.has_types and random.random() < 0.9:
            record["types"] = [entity.label or "concept"]
        if style.has_details:
            record["description"] = entity.description[: random.choice([120, 1000])]
            record["popularity"] = entity.anchors.total()
            # Links from the passages' own documents would reveal the answers.
            links = {key for key, source in entity.neighbors if source not in document_ids}
            record["links"] = sorted(links)
        records.append(record)
    if style.label == "ORG":
        records += create_namesake_firms(corpus, passages, random)
    if style.has_types or style.has_details:
        records += [
            create_homonym(record, random.choice(records), random)
            for record in records
            if random.random() < HOMONYM_RATE
        ]
    ids = {record["id"] for record in records}
    for record in records:
        record["links"] = [key for key in record.get("links", ()) if key in ids]
    return records


def create_namesake_firms(corpus: Corpus, passages: list[Document], random: Random) -> list[dict]:
    """Return companies that are named after a few of the people in `passages`."""
    ids = {mention.kb_id for passage in passages for mention in passage.mentions if mention.kb_id}
    people = [corpus.entities[key] for key in sorted(ids) if corpus.entities[key].label == "PER"]
    surnames = [person.title.split()[-1] for person in people if person.title[-1].isalpha()]
    names = {
        random.choice([f"{surname} & {random.choice([surname, *surnames[:20]])}", surname])
        + random.choice(["", *LEGAL_FORMS[:3]])
        for surname in surnames
        if random.random() < NAMESAKE_RATE
    }
    return [{"id": f"firm:{name}", "name": name} for name in sorted(names)]


def create_homonym(record: dict, other: dict, random: Random) -> dict:
    """Return an entity with the name of `record` and the other fields of `other`."""
    homonym = other | {"id": f"homonym:{record['id']}", "name": record["name"], "aliases": []}
    if "types" in homonym:
        homonym["types"] = [random.choice(LABELS)]
    return homonym


def select_encyclopedia(corpus: Corpus, passages: list[Document]) -> list[dict]:
    """Return every link target that shares a name with the passages, as wikipedia_kb.py would."""
    keys = {
        fold_name(passage.text[mention.start : mention.end])
        for passage in passages
        for mention in passage.mentions
    }
    return [
        {"id": title, "name": title, "aliases": anchors, "popularity": anchors.total()}
        | {"description": corpus.leads.get(title, "")}
        for title, anchors in corpus.anchor_counts.items()
        if parse_link_id(title) and not keys.isdisjoint(map(fold_name, [title, *anchors]))
    ]


def vary_name(name: str, label: str, random: Random) -> str:
    """Return a mention's text, sometimes in a form that Wikipedia's style avoids."""
    words = name.split()
    draw = random.random()
    if draw < 0.015 and len(name) > 7:
        index = random.randrange(1, len(name) - 1)
        return name[:index] + random.choice(["", name[index] * 2, "e"]) + name[index + 1 :]
    if draw < 0.03:
        return name.upper() if draw < 0.023 else name.lower()
    if draw < 0.04 and len(words) == 2:
        return random.choice(["", "-"]).join(words)
    if label == "PER" and draw > 0.77 and len(words) == 2:
        return f"{name[0]}. {words[1]}" if draw > 0.8 else f"{words[1]} {words[0]}"
    if label == "PER" and draw < 0.07:
        return f"{random.choice(['Mr', 'Dr.', 'President'])} {name}"
    if label == "ORG" and len(words) > 1 and draw < 0.3:
        core_words = parse_name(name).core_words
        if core_words and core_words[-1].role in (Role.GENERIC, Role.INDUSTRY):
            return " ".join(words[:-1])
    if label == "ORG" and draw > 0.93 and not parse_name(name).legal_form:
        return name + random.choice([*LEGAL_FORMS, " Group"])
    return name


def vary_passage(passage: Document, corpus: Corpus, random: Random) -> Document:
    """Return the passage with varied names, and with some labels wrong or missing."""
    has_labels = random.random() < 0.92
    text = ""
    mentions = []
    offset = 0
    for mention in passage.mentions:
        text += passage.text[offset : mention.start]
        name = passage.text[mention.start : mention.end]
        name = vary_name(name, mention.label, random) if mention.kb_id else name
        is_person = mention.kb_id and corpus.entities[mention.kb_id].label == "PER" == mention.label
        if is_person and " " not in name and random.random() < 0.3:
            text += random.choice(["Mr ", "Ms. ", "Dr "])
        label = mention.label if has_labels else ""
        # An entity's type comes from these labels, so without noise they would always agree.
        if label and random.random() < (0.05 if " " in name else 0.13):
            label = random.choice(LABELS)
        elif has_labels and not label and random.random() < 0.4:
            label = "MISC"
        is_concept = name.islower() and not mention.label
        # Numbers are no names, and a third of the many common nouns is enough.
        if re.search(r"[^\W\d]", name) and not (is_concept and random.random() < 0.65):
            mentions.append(Mention(len(text), len(text) + len(name), label, kb_id=mention.kb_id))
        text += name
        offset = mention.end
    return Document(passage.id, text + passage.text[offset:], mentions)
