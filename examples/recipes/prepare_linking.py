"""Converts AIDA and CoarseWSD-20 to linked JSON Lines, each with a knowledge-base source.

python examples/recipes/prepare_linking.py DATA OUTPUT
"""

import json
import sys
from collections import defaultdict
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import count
from pathlib import Path
from random import Random
from typing import NamedTuple
from urllib.parse import unquote

from recipe_files import read_gzip_lines, read_tar_texts, write_jsonl

from fofe_hf.core.serialization import document_to_dict
from fofe_hf.data import Document, Mention, read_documents


class CandidateList(NamedTuple):
    """PPRforNED's gold title and candidate titles for one mention."""

    gold_title: str
    titles: set[str]


def parse_title(url: str) -> str:
    return unquote(url.partition("/wiki/")[2])


def read_descriptions(data: Path) -> dict[str, str]:
    """Return the lead of each Wikipedia article, by title."""
    lines = read_gzip_lines(data / "el/enwiki-leads/leads.tsv.gz")
    rows = (line.rstrip("\n").split("\t") for line in lines)
    return {title.replace(" ", "_"): lead for _, title, *_, lead in rows}


def build_entity(title: str, descriptions: dict[str, str]) -> dict:
    return {
        "id": title,
        "name": title.replace("_", " "),
        "description": descriptions.get(title, ""),
    }


def read_aida(data: Path, split: str) -> list[Document]:
    """Return AIDA's documents, with the types that the same mentions have in CoNLL-2003."""
    documents = read_documents(data / f"el/aida/derived-aida-{split}.tsv.gz")
    conll_documents = read_documents(data / f"ner/conll2003/eng.{split}.gz")
    for document, conll_document in zip(documents, conll_documents, strict=True):
        labels = {mention.start: mention.label for mention in conll_document.mentions}
        document.mentions = [
            mention._replace(label=labels.get(mention.start, "MISC"))
            for mention in document.mentions
        ]
    return documents


def read_ppr(
    data: Path, descriptions: dict[str, str]
) -> tuple[dict[int, list[CandidateList]], list[dict]]:
    """Return PPRforNED's candidate lists by document number, and its entities."""
    candidate_lists = {}
    pages = {}
    links = defaultdict(set)
    for name, text in read_tar_texts(data / "el/aida-pprforned/AIDA_candidates.tar.gz").items():
        lists = []
        for line in filter(None, text.split("\n")):
            record_type, *cells = line.strip().split("\t")
            fields = dict(cell.split(":", 1) for cell in cells if ":" in cell)
            title = parse_title(fields["url"])
            if record_type == "ENTITY":
                lists.append(CandidateList(title, set()))
                continue
            lists[-1].titles.add(title)
            types = [] if fields["predictedType"] == "UNK" else [fields["predictedType"]]
            attributes = {"popularity": int(fields["inCount"]), "types": types}
            pages[fields["id"]] = build_entity(title, descriptions) | attributes
            links[fields["id"]].update(fields["links"].split(";"))
        candidate_lists[int(Path(name).name)] = [item for item in lists if item.gold_title]
    entities = {}
    for page_id, page in pages.items():
        targets = sorted(pages[target]["id"] for target in links[page_id] if target in pages)
        entities[page["id"]] = page | {"links": targets}
    return candidate_lists, list(entities.values())


def align_candidates(
    mentions: list[Mention], lists: list[CandidateList]
) -> Iterator[CandidateList]:
    """Yield each mention's list. Adjacent mentions with the same link can share one list."""
    if len(mentions) == len(lists):
        yield from lists
        return
    links = [mention.kb_id for mention in mentions]
    gold_titles = [item.gold_title for item in lists]
    opcodes = SequenceMatcher(None, links, gold_titles, autojunk=False).get_opcodes()
    for _, start, end, list_start, list_end in opcodes:
        for offset, link in enumerate(links[start:end]):
            index = max(min(list_start + offset, list_end - 1), 0)
            matches = [position for position, title in enumerate(gold_titles) if title == link]
            if end - start != list_end - list_start and matches:
                index = min(matches, key=lambda position: abs(position - index))
            yield lists[index]


def build_ppr_record(document: Document, lists: list[CandidateList]) -> dict:
    """Return the linked mentions with sorted candidates; PPRforNED lists the gold one first."""
    mentions = [mention for mention in document.mentions if mention.kb_id]
    entities = [
        {"start": mention.start, "end": mention.end, "label": mention.label}
        | {"kb_id": candidates.gold_title, "candidates": sorted(candidates.titles)}
        for mention, candidates in zip(mentions, align_candidates(mentions, lists), strict=True)
    ]
    return {"id": document.id, "text": document.text, "entities": entities}


def convert_aida(data: Path, output: Path) -> None:
    descriptions = read_descriptions(data)
    splits = {split: read_aida(data, split) for split in ("train", "testa", "testb")}
    # The AIDA knowledge base has only the entities of the training set.
    titles = {mention.kb_id for document in splits["train"] for mention in document.mentions}
    entities = [build_entity(title, descriptions) for title in sorted(filter(None, titles))]
    write_jsonl(output / "aida-kb.jsonl", entities)
    candidate_lists, entities = read_ppr(data, descriptions)
    write_jsonl(output / "ppr-kb.jsonl", entities)
    document_numbers = count(1)
    for split, documents in splits.items():
        write_jsonl(output / f"aida-{split}.jsonl", map(document_to_dict, documents))
        records = [
            build_ppr_record(document, candidate_lists[next(document_numbers)])
            for document in documents
        ]
        write_jsonl(output / f"ppr-{split}.jsonl", records)


def convert_wsd(data: Path, output: Path) -> None:
    """Write each sense as an entity, with its Wikipedia title as name and the word as alias."""
    files = read_tar_texts(data / "wsd/coarsewsd-20/CoarseWSD-20.tar.gz")
    entities = []
    records = defaultdict(list)
    for directory in sorted(
        {Path(name).parent for name in files if name.endswith("classes_map.txt")}
    ):
        senses = json.loads(files[f"{directory}/classes_map.txt"])
        for sense in senses.values():
            name = sense.removeprefix(f"{directory.name}_").replace("_", " ")
            entities.append({"id": sense, "name": name, "aliases": [directory.name]})
        for split in ("train", "test"):
            lines = files[f"{directory}/{split}.data.txt"].strip().split("\n")
            labels = files[f"{directory}/{split}.gold.txt"].split()
            for line, label in zip(lines, labels, strict=True):
                index, text = line.split("\t")
                *preceding_words, target = text.split(" ")[: int(index) + 1]
                start = sum(len(word) + 1 for word in preceding_words)
                mention = {"start": start, "end": start + len(target), "kb_id": senses[label]}
                records[split].append({"text": text, "entities": [mention]})
    write_jsonl(output / "wsd-kb.jsonl", entities)
    write_jsonl(
        output / "wsd-train.jsonl", Random(0).sample(records["train"], len(records["train"]))
    )
    write_jsonl(output / "wsd-test.jsonl", records["test"])


if __name__ == "__main__":
    data, output = map(Path, sys.argv[1:])
    output.mkdir(parents=True, exist_ok=True)
    convert_aida(data, output)
    convert_wsd(data, output)
