"""Varies the names, case, punctuation and layout of tokenized passages during training."""

from collections import Counter, defaultdict
from itertools import pairwise
from random import Random

import numpy as np
from indexing import IndexedCorpus, find_mentions
from settings import ModelSettings

SWAPPED_LABELS = ("PER", "PERSON", "ORG", "LOC", "GPE")
SENTENCE_ENDS = ".?!\u3002\uff01\uff1f"
FILLERS = (
    "uh",
    "um",
    "uh ,",
    ", uh ,",
    "you know",
    ", you know ,",
    "I mean",
    "like",
    "% um",
    "- -",
)
TREEBANK_ESCAPES = {"(": "- LRB -", ")": "- RRB -"}
NEGATED_VERBS = "do does did is are was were has have had ca wo could would should ai Do"
# Shares of passages.
UPPER_CASE_RATE, TRADITIONAL_RATE, SPEECH_RATE, TREEBANK_RATE = 0.015, 0.2, 0.03, 0.25
LONE_NAME_RATE, HEADLINE_RATE = 0.1, 0.15
LAYOUT_RATES = {"unchanged": 0.3, "sentences": 0.33, "lines": 0.22, "run-on": 0.11, "wrapped": 0.04}

# Word ids and their tags.
Segment = tuple[np.ndarray, np.ndarray]


def _splice(segment: Segment, edits: list[tuple[int, int, list[int], list[int]]]) -> Segment:
    """Apply ordered edits, each a start index, an end index, and the new word ids and tags."""
    if not edits:
        return segment
    old_ids, old_tags, word_ids, tags, offset = segment[0].tolist(), segment[1].tolist(), [], [], 0
    for start, end, new_ids, new_tags in edits:
        word_ids += old_ids[offset:start] + new_ids
        tags += old_tags[offset:start] + new_tags
        offset = end
    return np.array(word_ids + old_ids[offset:]), np.array(tags + old_tags[offset:])


def _get_inner_tag(tag: int) -> int:
    return tag + tag % 2


class Augmenter:
    """Draws variants of the passages of `corpus`. It adds words to the corpus's vocabulary."""

    def __init__(self, corpus: IndexedCorpus, settings: ModelSettings, traditional: dict[str, str]):
        self.settings, vocabulary = settings, corpus.vocabulary
        encode = vocabulary.encode
        self.line_break, self.apostrophe, self.quote, self.backtick = encode("\n'\"`")
        self.fillers = [encode(filler.split()) for filler in FILLERS]
        self.escapes = {
            encode(old)[0]: encode(new.split()) for old, new in TREEBANK_ESCAPES.items()
        }
        self.negations = {encode([v + "n"])[0]: encode([v, "n"]) for v in NEGATED_VERBS.split()}
        self.articles, self.possessive = set(encode(["the", "The"])), encode("s")[0]
        words = vocabulary.get_words()
        self.is_word = np.array(list(map(str.isalnum, words)))
        self.is_long = np.array([len(word) > 2 or not word.isascii() for word in words])
        self.is_lower = np.array(list(map(str.islower, words)))
        self.ends_sentence = np.array([word in SENTENCE_ENDS for word in words])
        self.is_treebank_sensitive = np.isin(
            np.arange(len(words)), [self.quote, *self.escapes, *self.negations]
        )
        self.lower, self.upper, self.title, self.traditional = (
            vocabulary.build_mapping(convert, len(words))
            for convert in (
                str.lower,
                str.upper,
                lambda word: word.title() if word.islower() and len(word) > 3 else word,
                lambda word: traditional.get(word, word),
            )
        )
        self.swapped_tags = {
            2 * index + 1 for index, label in enumerate(settings.labels) if label in SWAPPED_LABELS
        }
        self.names = self._collect_names(corpus)

    def _classify_name(self, tag: int, name: tuple[int, ...]) -> tuple:
        """Return what a replacement must share with `name` for the sentence to stay plausible."""
        is_short = len(name) <= (2 if self.settings.language == "zh" else 1)
        return tag, is_short, len(name) == 1, name[0] in self.articles, name[-1] == self.possessive

    def _collect_names(self, corpus: IndexedCorpus) -> dict[tuple, list[tuple[int, ...]]]:
        """Return the names of each class, repeated by the square root of their counts."""
        starts, ends = find_mentions(corpus.tags)
        is_swapped = np.isin(corpus.tags[starts], list(self.swapped_tags))
        starts, ends, word_ids = starts[is_swapped], ends[is_swapped], corpus.word_ids.tolist()
        rows = zip(corpus.tags[starts].tolist(), starts.tolist(), ends.tolist(), strict=True)
        counts = Counter((tag, tuple(word_ids[start:end])) for tag, start, end in rows)
        names = defaultdict(list)
        for (tag, name), count in counts.items():
            if len(name) <= 12:
                names[self._classify_name(tag, name)] += [name] * round(count**0.5)
        return dict(names)

    def __call__(self, segment: Segment, random: Random) -> list[Segment]:
        """Return segments to train on, each of which the model reads as a separate text."""
        if random.random() < 0.5:
            segment = self._swap_names(segment, random)
        if self.settings.language == "en" and random.random() < TREEBANK_RATE:
            segment = self._imitate_treebank(segment, random)
        if self.settings.language == "en" and random.random() < SPEECH_RATE:
            segment = self._imitate_speech(segment, random)
        segments = self._change_layout(segment, random)
        if random.random() < LONE_NAME_RATE and (segment[1] % 2).any():
            start, end = random.choice(list(zip(*find_mentions(segment[1]), strict=True)))
            if not self.is_lower[segment[0][start]]:
                segments.append((segment[0][start:end], segment[1][start:end]))
        return self._change_case(segments, random)

    def _swap_names(self, segment: Segment, random: Random) -> Segment:
        word_ids, tags = segment[0].tolist(), segment[1].tolist()
        edits, replacements = [], {}
        for start, end in zip(*(part.tolist() for part in find_mentions(segment[1])), strict=True):
            if (tag := tags[start]) not in self.swapped_tags:
                continue
            name = tuple(word_ids[start:end])
            if (tag, name) not in replacements:
                replacements[tag, name] = None
                if random.random() < 2 * self.settings.name_swap_rate:
                    candidates = self.names.get(self._classify_name(tag, name), [name])
                    replacements[tag, name] = random.choice(candidates)
            if new := replacements[tag, name]:
                edits.append((start, end, list(new), [tag] + [tag + 1] * (len(new) - 1)))
        return _splice(segment, edits)

    def _imitate_treebank(self, segment: Segment, random: Random) -> Segment:
        """Split "don't" as "do n't", and sometimes escape quotes and brackets."""
        (word_ids, tags), edits = segment, []
        escapes_symbols, is_quoted = random.random() < 0.3, False
        for index in self.is_treebank_sensitive[word_ids[:-1]].nonzero()[0].tolist():
            word_id, tag, new_ids = int(word_ids[index]), int(tags[index]), None
            if word_ids[index + 1] == self.apostrophe:
                new_ids = self.negations.get(word_id)
            if escapes_symbols and word_id == self.quote:
                is_quoted = not is_quoted
                new_ids = [self.backtick if is_quoted else self.apostrophe] * 2
            elif escapes_symbols:
                new_ids = self.escapes.get(word_id, new_ids)
            if new_ids:
                new_tags = [tag] + [_get_inner_tag(tag)] * (len(new_ids) - 1)
                edits.append((index, index + 1, new_ids, new_tags))
        return _splice(segment, edits)

    def _imitate_speech(self, segment: Segment, random: Random) -> Segment:
        """Insert fillers and repeated words, and sometimes drop the punctuation."""
        word_ids, tags = segment
        is_selected = self.is_word[word_ids] | (tags > 0) | (word_ids == self.apostrophe)
        if random.random() < 0.6 and is_selected.any():
            is_selected |= self.ends_sentence[word_ids] & (random.random() < 0.6)
            word_ids, tags = word_ids[is_selected], tags[is_selected]
        edits = []
        for index in sorted(random.sample(range(len(tags)), len(tags) // 14)):
            if tags[index] == 0 or tags[index] % 2:
                is_repeated = tags[index] == 0 and random.random() < 0.3
                new_ids = [int(word_ids[index])] if is_repeated else random.choice(self.fillers)
                edits.append((index, index, new_ids, [0] * len(new_ids)))
        return _splice((word_ids, tags), edits)

    def _find_sentence_starts(self, segment: Segment) -> list[int]:
        """Return the indices of the words that start a sentence within a line."""
        word_ids, tags = segment
        follows_end = self.is_long[word_ids[:-2]] & self.ends_sentence[word_ids[1:-1]]
        can_start = self.is_word[word_ids[2:]] & ~self.is_lower[word_ids[2:]]
        return ((follows_end & can_start & (tags[1:-1] == 0)).nonzero()[0] + 2).tolist()

    def _change_layout(self, segment: Segment, random: Random) -> list[Segment]:
        (layout,) = random.choices(list(LAYOUT_RATES), list(LAYOUT_RATES.values()))
        word_ids, tags = segment
        if layout in ("sentences", "lines"):
            starts = self._find_sentence_starts(segment)
            word_ids, tags = _splice(segment, [(i, i, [self.line_break], [0]) for i in starts])
        is_break = (word_ids == self.line_break) & (tags == 0)
        if layout == "sentences":
            bounds = pairwise([-1, *is_break.nonzero()[0].tolist(), len(tags)])
            return [(word_ids[a + 1 : b], tags[a + 1 : b]) for a, b in bounds if a + 1 < b]
        if layout == "run-on":
            return [(word_ids[~is_break], tags[~is_break])]
        if layout == "wrapped":
            edits = []
            for index in range(random.randint(5, 15), len(tags), random.randint(10, 16)):
                tag = 0 if tags[index] % 2 else int(tags[index])
                edits.append((index, index, [self.line_break], [tag]))
            return [_splice(segment, edits)]
        return [(word_ids, tags)]

    def _change_case(self, segments: list[Segment], random: Random) -> list[Segment]:
        """Change the case or, for Chinese, the script."""
        draw, mapping = random.random(), None
        if self.settings.language == "zh":
            mapping = self.traditional if draw < TRADITIONAL_RATE else None
        elif draw < self.settings.lower_case_rate:
            mapping = self.lower
        elif draw > 1 - UPPER_CASE_RATE:
            mapping = self.upper
        elif segments and random.random() < HEADLINE_RATE:
            word_ids, tags = segments[0]
            length = np.append(word_ids == self.line_break, True).argmax()
            if length <= 20:
                headline = random.choice([self.upper, self.title])[word_ids[:length]]
                segments[0] = np.append(headline, word_ids[length:]), tags
        return segments if mapping is None else [(mapping[ids], tags) for ids, tags in segments]
