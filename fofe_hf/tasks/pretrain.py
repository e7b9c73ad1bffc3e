"""Pretraining on unlabelled text: predict masked words, or match a Hub encoder's states."""

import zlib
from collections.abc import Sequence
from itertools import pairwise
from random import Random
from typing import NamedTuple

import torch
from torch import Tensor
from transformers import AutoModel, PreTrainedTokenizerBase

from ..configuration_fofe import FOFEConfig
from ..core.constants import IGNORE_INDEX
from ..core.document import Document
from ..core.tokenization import Aligner, Tokens, WordSplitter
from ..data.tags import OUTSIDE
from ..models.pretraining import FOFEForPreTraining
from ..ops.batching import build_padded_inputs, build_token_inputs, pad_rows
from .hooks import Collator, HookOptions, Settings
from .hub_encoder import HubEncoder
from .raw_text import RawTextHooks
from .specification import Task

MASK_RATE = 0.2
# The most frequent words each have a class. Other words are classed by case and suffix.
WORD_CLASS_COUNT = 4096
SHAPE_CLASS_COUNT = 256
# The number of the teacher's float16 values that are cached for later epochs.
MAX_CACHED_VALUES = 500_000_000


class PretrainHooks(RawTextHooks):
    max_dev_rows = 200
    reuses_head = False

    def __init__(self, task: Task, options: HookOptions) -> None:
        super().__init__(task, options)
        self.teacher = None
        if options.teacher:
            self.teacher = HubEncoder(options.teacher, AutoModel, options.device)
        self.word_classes: dict[str, int] = {}

    def infer_config(
        self, documents: Sequence[Document], aligner: Aligner, initial_config: FOFEConfig | None
    ) -> Settings:
        if self.teacher:
            [(states, _)] = self.teacher(["a"], [[]])
            target_size = states.shape[1]
        else:
            counts = WordSplitter().count(document.text for document in documents)
            words = (word for word, count in counts.most_common(WORD_CLASS_COUNT) if count > 1)
            self.word_classes = {word: index for index, word in enumerate(words, SHAPE_CLASS_COUNT)}
            target_size = SHAPE_CLASS_COUNT + len(self.word_classes)
        settings = super().infer_config(documents, aligner, initial_config)
        return settings | {"target_size": target_size}

    def build_collator(
        self, tokenizer: PreTrainedTokenizerBase, config: FOFEConfig, seed: int
    ) -> Collator:
        if self.teacher:
            return _TeacherStateCollator(tokenizer, self.teacher)
        return _MaskingCollator(tokenizer, self.word_classes, seed)


class _MaskingCollator:
    """Replaces some words by one mask token each, with the words' classes as labels."""

    def __init__(
        self, tokenizer: PreTrainedTokenizerBase, word_classes: dict[str, int], seed: int
    ) -> None:
        self.aligner = Aligner(tokenizer)
        self.word_classes = word_classes
        self.seed = seed
        self.mask_id = tokenizer.mask_token_id or tokenizer.unk_token_id or 0

    def __call__(self, rows: Sequence[Document], epoch: int) -> dict[str, Tensor]:
        masked_rows = (self._mask_words(self.aligner(row.text), epoch) for row in rows)
        input_ids, labels = zip(*masked_rows, strict=True)
        return build_padded_inputs(input_ids) | {"labels": pad_rows(labels, IGNORE_INDEX)}

    def _mask_words(self, tokens: Tokens, epoch: int) -> tuple[list[int], list[int]]:
        random = Random(f"{self.seed} {epoch} {tokens.ids}")
        input_ids: list[int] = []
        labels: list[int] = []
        boundaries = (index for index, is_start in enumerate(tokens.begins_word) if is_start)
        for start, end in pairwise(boundaries):
            if random.random() < MASK_RATE:
                word = tokens.text[tokens.starts[start] : tokens.ends[end - 1]].strip(" ")
                input_ids.append(self.mask_id)
                labels.append(self._get_word_class(word))
            else:
                input_ids += tokens.ids[start:end]
                labels += [IGNORE_INDEX] * (end - start)
        return input_ids, labels

    def _get_word_class(self, word: str) -> int:
        if word in self.word_classes:
            return self.word_classes[word]
        shape = "A" if word[:1].isupper() else "0" if word[:1].isdigit() else word[-2:]
        return zlib.crc32(ascii(shape).encode()) % SHAPE_CLASS_COUNT


class _TeacherTargets(NamedTuple):
    """A text's `labels`, 0 at each token that has a target, and the (targets, width) `states`."""

    labels: list[int]
    states: Tensor


class _TeacherStateCollator:
    """Gives each word the teacher's state of its first token as the target."""

    def __init__(self, tokenizer: PreTrainedTokenizerBase, teacher: HubEncoder) -> None:
        self.aligner = Aligner(tokenizer)
        self.teacher = teacher
        self.cache: dict[str, _TeacherTargets] = {}
        self.cached_value_count = 0

    def __call__(self, rows: Sequence[Document], epoch: int) -> dict[str, Tensor]:
        tokenized = [self.aligner(row.text) for row in rows]
        computed = self._run_teacher(
            [tokens for tokens in tokenized if tokens.text not in self.cache]
        )
        targets = [computed.get(tokens.text) or self.cache[tokens.text] for tokens in tokenized]
        states = [target.states for target in targets if len(target.states)] or [torch.empty(0, 1)]
        return build_token_inputs(tokenized) | {
            "labels": pad_rows([target.labels for target in targets], IGNORE_INDEX),
            "targets": torch.cat(states).float(),
        }

    def _run_teacher(self, rows: list[Tokens]) -> dict[str, _TeacherTargets]:
        words = [tokens.get_word_spans() for tokens in rows]
        outputs = self.teacher([tokens.text for tokens in rows], words)
        targets = {}
        for tokens, spans, (states, first_tokens) in zip(rows, words, outputs, strict=True):
            teacher_indices = {
                tokens.find_overlapping(*span).start: teacher_index
                for span, teacher_index in zip(spans, first_tokens, strict=True)
                if teacher_index >= 0
            }
            selected = states[list(teacher_indices.values())].float()
            indices = range(len(tokens.ids))
            targets[tokens.text] = _TeacherTargets(
                labels=[0 if index in teacher_indices else IGNORE_INDEX for index in indices],
                states=torch.layer_norm(selected, selected.shape[1:]).half(),
            )
            if self.cached_value_count < MAX_CACHED_VALUES:
                self.cache[tokens.text] = targets[tokens.text]
                self.cached_value_count += selected.numel()
        return targets


TASK = Task(
    name="pretrain",
    model_class=FOFEForPreTraining,
    pipeline="feature-extraction",
    hooks_class=PretrainHooks,
    predictor_class=None,
    reserved_labels=(OUTSIDE,),
    formats=(),
)
