"""The stages that build one model. Each skips the files that already exist."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import torch
from augmentation import Augmenter
from batches import BatchStream
from checkpoint import create_model, save_checkpoint
from corpora import read_passages
from embedding import StaticEmbedding, TrainableVectors
from encoder_teacher import EncoderTeacher
from gold import read_training_examples
from indexing import IndexedCorpus
from parallel import WORKER_COUNT
from scripts import build_script_tables
from settings import MODELS
from spacy_teacher import SpacyTeacher
from storage import Workspace, create_atomically, read_rows, write_rows
from student import Student
from synthetic import apply_overrides, collect_pools, generate_passages
from torch.utils.data import DataLoader
from training import train_student
from vectors import build_vectors, count_words, read_vectors, write_vectors

TOKENIZER_WORD_COUNTS = {"en": 45_000, "es": 45_000, "zh": 14_000}


@dataclass
class Stages:
    model_name: str
    workspace: Workspace
    device: torch.device

    def __post_init__(self) -> None:
        self.settings = MODELS[self.model_name]
        self.script_path = self.workspace.directory / "scripts.jsonl"

    @cached_property
    def teacher(self) -> EncoderTeacher | SpacyTeacher:
        directory = self.workspace.get_teacher_path(self.model_name)
        if self.model_name == "en-ontonotes":
            return SpacyTeacher(directory, self.device)
        return EncoderTeacher(directory, self.settings.labels, self.device)

    def _read_script_table(self, script: str) -> dict[str, str]:
        return read_rows(self.script_path)[0][script] if self.settings.language == "zh" else {}

    def extract_text(self, data_directory: Path) -> None:
        for corpus in self.settings.open_corpora:
            if not (path := self.workspace.get_text_path(corpus)).exists():
                write_rows(path, read_passages(data_directory, corpus))
        if self.settings.language == "zh" and not self.script_path.exists():
            texts = read_rows(self.workspace.get_text_path("zhwiki"))
            write_rows(self.script_path, [build_script_tables(texts)])

    def fine_tune_teacher(self, data_directory: Path, encoder: str, step_count: int) -> None:
        if not (directory := self.workspace.get_teacher_path(self.model_name)).exists():
            torch.manual_seed(0)
            self.teacher = EncoderTeacher(encoder, self.settings.labels, self.device)
            examples = read_training_examples(data_directory, self.settings.language)
            self.teacher.fine_tune(examples, step_count)
            with create_atomically(directory) as path:
                self.teacher.save_pretrained(path)

    def label_corpus(self, corpus: str) -> None:
        if (path := self.workspace.get_label_path(self.model_name, corpus)).exists():
            return
        texts = read_rows(self.workspace.get_text_path(corpus))
        # The Chinese teacher's training set is in simplified characters.
        if table := str.maketrans(self._read_script_table("simplified")):
            texts = [text.translate(table) for text in texts]
        mentions = self.teacher.label_texts(texts)
        if corpus == self.settings.synthetic_corpus:
            overrides = read_rows(self.workspace.get_override_path(corpus))
            mentions = list(map(apply_overrides, mentions, overrides))
        write_rows(path, mentions)

    def generate_text(self, character_count: int) -> None:
        corpus, workspace = self.settings.synthetic_corpus, self.workspace
        if workspace.get_text_path(corpus).exists():
            return
        rows = []
        for source in self.settings.open_corpora[:2]:
            mentions = read_rows(workspace.get_label_path(self.model_name, source))
            rows += zip(read_rows(workspace.get_text_path(source)), mentions, strict=True)
        passages = generate_passages(self.settings.language, collect_pools(rows), character_count)
        write_rows(workspace.get_override_path(corpus), (overrides for _, overrides in passages))
        write_rows(workspace.get_text_path(corpus), (text for text, _ in passages))

    def compute_vectors(self, pretrained_paths: Sequence[Path]) -> None:
        if (vector_path := self.workspace.get_vector_path(self.settings.language)).exists():
            return
        counts: Counter[str] = Counter()
        for corpus in self.settings.open_corpora:
            counts.update(count_words(read_rows(self.workspace.get_text_path(corpus))))
        for simplified, traditional in self._read_script_table("traditional").items():
            counts[traditional] += counts[simplified] // 4 + 1
        embed_words, vector_count = self.teacher.embed_words, self.settings.vector_count
        with create_atomically(vector_path) as path:
            write_vectors(path, *build_vectors(counts, vector_count, embed_words, pretrained_paths))

    def train_model(
        self, output_directory: Path, step_count: int, row_count: int, max_seconds: float
    ) -> None:
        settings, traditional = self.settings, self._read_script_table("traditional")
        corpus = IndexedCorpus(self.workspace, self.model_name, settings)
        words, ranks = corpus.vocabulary.get_words(), (-corpus.compute_frequencies()).argsort()
        frequent_words = [words[index] for index in ranks.tolist()]
        augmenter = Augmenter(corpus, settings, traditional)

        torch.manual_seed(0)
        model = create_model(settings, frequent_words).to(self.device)
        vector_words, sources = read_vectors(self.workspace.get_vector_path(settings.language))
        vectors = TrainableVectors(vector_words, sources.to(self.device), model.config.vector_size)
        embedding = StaticEmbedding(model.fofe.embedding, vectors, corpus.vocabulary.get_words())
        student = Student(model, embedding, settings.spans_per_word).to(self.device)

        state_path = self.workspace.get_state_path(self.model_name)
        # A resumed run must not repeat the batches of the first.
        seed = state_path.stat().st_mtime_ns if state_path.exists() else 0
        stream = BatchStream(
            corpus,
            augmenter,
            embedding.caseless_keys.cpu().numpy(),
            row_count,
            seed,
            self.device.type == "cuda",
        )
        batches = DataLoader(
            stream, None, collate_fn=dict, num_workers=WORKER_COUNT, multiprocessing_context="fork"
        )
        train_student(student, batches, state_path, step_count, max_seconds)

        tokenizer_words = frequent_words[: TOKENIZER_WORD_COUNTS[settings.language]]
        save_checkpoint(model, vectors, [*tokenizer_words, *traditional.values()], output_directory)
