"""Labels text with the predictions of a FOFE model or any token-classification model."""

import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from tqdm.auto import tqdm
from transformers import AutoConfig, AutoModelForTokenClassification

from ..bundled import resolve_model
from ..configuration_fofe import FOFEConfig
from ..core.batching import group_by_size
from ..core.document import Document, Mention, join_documents
from ..core.errors import InputError
from ..core.launcher import is_main_process
from ..core.tokenization import WordSplitter
from ..data.formats import get_public_name
from ..data.tags import OUTSIDE, add_tagged_mentions, is_scheme_tag
from ..tasks.hub_encoder import HubEncoder
from ..tasks.running import Runner, compute_fingerprint
from ..tasks.sharding import predict_sharded
from .cache import LabelCache

# Characters labelled between cache writes: few to redo after a crash, enough to batch by length.
GROUP_SIZE = 150_000
# A line of at least this length that ends in a letter or a comma is assumed to be hard-wrapped.
MIN_WRAPPED_LINE_LENGTH = 60
_EDGE_CHARACTERS = ".,;:-'\"\u2019 \n"
_WORD_INTERNAL_SEPARATORS = ("", "-", "'", "\u2019", ".", "&")
_INITIALS = re.compile(r"\.\w\.")
_MID_SENTENCE_PERIOD = re.compile(r"\.(?:,| [a-z.,])")


def _find_line_boundaries(text: str) -> list[int]:
    """Return the start offset of each line that is no wrapped continuation, and `len(text)`."""
    starts = [0]
    for match in re.finditer(r"(?m)^(.*)\n(?=[ \t]*(.?))", text):
        line = match[1].rstrip()
        next_character = match[2]
        is_wrapped = len(line) >= MIN_WRAPPED_LINE_LENGTH and (
            line[-1].isalpha() or line[-1] == ","
        )
        if not (is_wrapped or (line and next_character.islower())):
            starts.append(match.end())
    return [*starts, len(text)]


def repair_mention_boundaries(text: str, mentions: Sequence[Mention]) -> list[Mention]:
    """Trim punctuation from sorted, flat mentions, and merge those split inside a word.

    Most models are trained on only the first token of "O'Neill" or "U.N.", so their tags for the
    other tokens are arbitrary.
    """
    repaired: list[Mention] = []
    for mention in mentions:
        start = mention.end - len(text[mention.start : mention.end].lstrip(_EDGE_CHARACTERS))
        end = start + len(text[start : mention.end].rstrip(_EDGE_CHARACTERS))
        if start == end:
            continue
        if repaired and repaired[-1].label == mention.label:
            gap = text[repaired[-1].end : start]
            if gap in _WORD_INTERNAL_SEPARATORS and (gap or text[start - 1] == "."):
                start = repaired.pop().start
        if _INITIALS.match(text, max(end - 2, start)) or _MID_SENTENCE_PERIOD.match(text, end):
            end += 1
        repaired.append(Mention(start, end, mention.label))
    return repaired


class Teacher:
    """Labels documents with a model's predictions, ignoring their existing labels.

    Args:
        model: a bundled model's name, a directory or a Hub id.
        cache: a directory that stores the labels, so that no text is labelled twice.
        tag_names: the model's labels in id order, if its config does not name them.
        device: the device that runs the model, such as "cpu" or "cuda"; by default the fastest.

    Attributes:
        task: "ner", or "tag" if the model labels every word, as for parts of speech.
    """

    def __init__(
        self,
        model: str | Path,
        cache: str | Path | None = None,
        tag_names: Sequence[str] = (),
        device: str | None = None,
    ) -> None:
        self.cache_directory = cache
        self.origin = f"model-labelled by {get_public_name(model)}"
        checkpoint = resolve_model(model)
        try:
            config = AutoConfig.from_pretrained(checkpoint, trust_remote_code=False)
        except (OSError, ValueError) as error:
            raise InputError(f"cannot load the teacher {model}: {error}") from None
        architectures = " ".join(config.architectures or ())
        if not re.search(r"ForToken(Span)?Classification", architectures):
            raise InputError(
                f"the teacher {model} is not a token-classification model; "
                f"its architecture is {architectures or 'unspecified'}"
            )
        self.tags = list(tag_names) or [
            config.id2label[index] for index in range(config.num_labels)
        ]
        if isinstance(config, FOFEConfig):
            runner = Runner(checkpoint, device=device)
            self.task = runner.task.name
            self.model = runner.model
            self._predict = runner.predict_local
            return
        if len(self.tags) != config.num_labels or "LABEL_0" in self.tags:
            raise InputError(f"name the {config.num_labels} labels of {model} with --tag-names")
        self.task = "ner" if any(map(is_scheme_tag, self.tags)) else "tag"
        self._encoder = HubEncoder(checkpoint, AutoModelForTokenClassification, device=device)
        self.model = self._encoder.model
        self._predict = self._predict_by_line

    def __call__(self, documents: Sequence[Document]) -> list[Document]:
        cache = LabelCache(
            self.cache_directory, f"{compute_fingerprint(self.model, self.tags):08x}"
        )
        texts = dict.fromkeys(document.text for document in documents)
        if missing_texts := [text for text in texts if text not in cache]:
            self._fill_cache(cache, missing_texts)
        return list(map(cache.apply_labels, documents))

    def _fill_cache(self, cache: LabelCache, texts: list[str]) -> None:
        with (
            cache.lock_for_writing(),
            tqdm(
                desc="Labelling",
                total=sum(map(len, texts)),
                unit=" characters",
                unit_scale=True,
                disable=not is_main_process(),
            ) as progress,
        ):
            for group in group_by_size(texts, len, GROUP_SIZE):
                documents = [Document("", text) for text in group]
                cache.add_documents(predict_sharded(self._predict, documents))
                progress.update(sum(map(len, group)))

    def _predict_by_line(self, documents: Sequence[Document]) -> list[Document]:
        """Label each line separately, because most tokenizers discard line breaks."""
        document_lines = [
            document.split(_find_line_boundaries(document.text)) for document in documents
        ]
        labelled = iter(self._tag_words([line.text for lines in document_lines for line in lines]))
        return [join_documents(list(islice(labelled, len(lines))), "") for lines in document_lines]

    def _tag_words(self, texts: list[str]) -> list[Document]:
        """Give each word the tag of its first token; such models are not trained on the others."""
        word_spans = list(map(WordSplitter().find_word_spans, texts))
        outputs = self._encoder(texts, word_spans)
        documents = []
        for text, spans, (logits, first_tokens) in zip(texts, word_spans, outputs, strict=True):
            token_tags = [self.tags[index] for index in logits.argmax(1).tolist()]
            document = Document("", text, words=spans)
            if self.task == "tag":
                document.tags = [
                    token_tags[token] if token >= 0 else None for token in first_tokens
                ]
            else:
                document.words, tokens = _merge_words_by_token(spans, first_tokens)
                tags = [token_tags[token] if token >= 0 else OUTSIDE for token in tokens]
                add_tagged_mentions(document, tags, bare=True)
                document.mentions = repair_mention_boundaries(text, document.mentions)
            documents.append(document)
        return documents


def _merge_words_by_token(
    spans: list[tuple[int, int]], first_tokens: list[int]
) -> tuple[list[tuple[int, int]], list[int]]:
    """Merge adjacent words that start in the same token, as Chinese characters can."""
    merged_spans: list[tuple[int, int]] = []
    tokens: list[int] = []
    for (start, end), token in zip(spans, first_tokens, strict=True):
        if tokens and tokens[-1] == token:
            start, _ = merged_spans.pop()
        else:
            tokens.append(token)
        merged_spans.append((start, end))
    return merged_spans, tokens
