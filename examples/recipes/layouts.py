"""Lays labelled paragraphs out as other text is: by sentence, in lower case, and as lists."""

import re
from collections import defaultdict
from dataclasses import replace
from random import Random

from fofe_hf.data import Document, Mention

# PER, ORG and LOC are names; NAME is one of a list's kind, WORD no name, and N a number.
ROWS = [
    "NAME",
    "NAME N N N",
    "NAME N NAME N",
    "N. NAME N",
    "NAME , NAME , NAME",
    "NAME - NAME",
    "N. PER ( LOC ) N",
    "PER ( ORG ) N",
    "PER N , PER N",
    "PER , ORG , LOC",
    "LOC N-N-N",
]
SCORES = ["NAME N NAME N", "NAME N N N N N", "NAME - NAME N-N", "NAME v NAME", "NAME N, NAME N"]
SCORES += ["NAME beat NAME N-N.", "NAME N (N) NAME N (N)", "NAME at NAME"]
TITLES = ["Mr", "Mr.", "Mrs", "Mrs.", "Ms", "Ms.", "Dr", "Dr.", "Prof.", "Sen.", "Judge"]
PLAIN_ROWS = ["WORD", "WORD :", "WORD N N", "WORD ( N ) N"]


def assembled(pieces: list[tuple[str, str | None]]) -> Document:
    document = Document("", "")
    for text, label in pieces:
        if label:
            document.mentions.append(Mention(len(document.text), len(document.text + text), label))
        document.text += text
    return document


def with_initial(name: str) -> str:
    return re.sub(r"^([A-Z])[a-z]+ (?=[A-Z][a-z])", r"\1. ", name)


def varied(document: Document, random: Random) -> Document:
    pieces, done, by_sentence = [], 0, random.random() < 0.5
    for start, end, label, *_ in [*document.mentions, (len(document.text), 0, None)]:
        gap, name = document.text[done:start], document.text[start:end]
        if by_sentence:
            gap = re.sub(r"(?<=[a-z]{3}[.?!]) |(?<=^\.) ", "\n", gap)
        short = label == "PER" and random.random() < 0.1
        if label == "PER" and re.search(r"[a-z]{2}[,.]?\s\Z", gap) and random.random() < 0.04:
            gap += f"{random.choice(TITLES)} "
        pieces += [(gap, None), (with_initial(name) if short else name, label)]
        done = end
    result = assembled(pieces)
    lower = result.text.lower()
    return replace(result, text=lower) if random.random() < 0.08 and lower.isascii() else result


def lists(documents: list[Document], count: int, random: Random) -> list[Document]:
    fillers = defaultdict(list)
    for document in documents:
        for start, end, label, *_ in document.mentions:
            if len(words := document.text[start:end].split()) <= 3:
                fillers[label].append(" ".join(words))
        fillers["WORD"] += map(str.title, re.findall(r"\b[a-z]{5,}\b", document.text)[:3])

    def fill(part: str, kind: str, capitals: bool) -> tuple[str, str | None]:
        label = kind if part == "NAME" else part
        if part == "N":
            return str(random.randrange(10 ** random.choice([1, 1, 2, 2, 3, 4]))), None
        if label not in fillers:
            return part, None
        text = random.choice(fillers[label])
        text = with_initial(text) if label == "PER" and random.random() < 0.2 else text
        return text.upper() if capitals else text, None if label == "WORD" else label

    made = []
    for _ in range(count):
        row, kind = random.choice(ROWS), random.choice(["PER", "ORG", "ORG", "LOC"])
        rows = [random.choice(PLAIN_ROWS) if random.random() < 0.2 else row for _ in range(7)]
        capitals, parts = random.random() < 0.15, re.split(r"([A-Z]+)", "\n".join(rows))
        made.append(assembled([fill(part, kind, capitals) for part in parts]))
    return made


def scoreboards(documents: list[Document], count: int, random: Random) -> list[Document]:
    """Return unlabelled results and tables, in which a teacher tells teams from places."""
    names = [
        name
        for document in documents
        for start, end, label, *_ in document.mentions
        if label in ("LOC", "ORG") and len((name := document.text[start:end]).split()) <= 2
    ]
    # Drawing by use favours countries, and drawing evenly favours towns.
    pools = [names, *[sorted(set(names))] * 2]
    made = []
    for _ in range(count):
        pool, row = random.choice(pools), random.choice(SCORES)
        fill = {
            "NAME": lambda pool=pool: random.choice(pool),
            "N": lambda: str(int(random.expovariate(0.2))),
        }
        text = re.sub(
            r"\bN(AME)?\b", lambda match, fill=fill: fill[match[0]](), "\n".join([row] * 6)
        )
        made.append(Document("", text.upper() if random.random() < 0.15 else text))
    return made
