"""A pretrained encoder, fine-tuned to tag words, that labels text for `en`, `es` and `zh`."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import accumulate, chain
from pathlib import Path
from random import Random

import numpy as np
import torch
from parallel import map_chunks
from storage import Span
from tokenizers import Tokenizer
from torch import Tensor
from transformers import AutoModelForTokenClassification, AutoTokenizer
from words import encode_tags, split_words

MAX_PIECE_COUNT, MAX_PIECES_PER_WORD = 512, 6
PREDICTION_BATCH_PIECES, TRAINING_BATCH_SIZE, LEARNING_RATE = 32_768, 16, 3e-5
IGNORED_TAG = -100

# cuDNN's attention builds a new plan for every input shape.
torch.backends.cuda.enable_cudnn_sdp(False)


def pad_rows(rows: Sequence[Sequence[int]], fill_value: int) -> np.ndarray:
    padded = np.full((len(rows), -(-max(map(len, rows)) // 8) * 8), fill_value)
    for index, row in enumerate(rows):
        padded[index, : len(row)] = row
    return padded


class EncoderTeacher:
    """Tags the first piece of each word. Like the students, it ignores spaces between words."""

    def __init__(self, source: str | Path, labels: Sequence[str], device: torch.device) -> None:
        self.labels, self.device = labels, device
        self.tokenizer = AutoTokenizer.from_pretrained(source)
        self.backend = Tokenizer.from_str(self.tokenizer.backend_tokenizer.to_str())
        self.model = AutoModelForTokenClassification.from_pretrained(
            source, num_labels=2 * len(labels) + 1, dtype=torch.float32
        ).to(device)
        self.encode_word = cache(self._encode_word)

    def _encode_word(self, word: str) -> list[int]:
        if word == "\n":
            return [self.tokenizer.sep_token_id]
        # Punctuation and Chinese characters follow no space in the encoder's pretraining text.
        if len(word) == 1 and (not word.isalnum() or word >= "\u2e80"):
            piece_id = self.backend.token_to_id(self.backend.normalizer.normalize_str(word))
            if piece_id is not None:
                return [piece_id]
        piece_ids = self.backend.encode(word, add_special_tokens=False).ids
        return piece_ids[:MAX_PIECES_PER_WORD] or [self.tokenizer.unk_token_id]

    def encode_words(self, words: Sequence[str]) -> tuple[list[int], list[int]]:
        """Return the piece ids, and the index of each word's first piece."""
        pieces = list(map(self.encode_word, words))
        if sum(map(len, pieces)) > MAX_PIECE_COUNT - 2:
            pieces = [piece_ids[:1] for piece_ids in pieces[: MAX_PIECE_COUNT - 2]]
        first_indices = list(accumulate(map(len, pieces), initial=1))[:-1]
        special = self.tokenizer
        return [special.cls_token_id, *chain(*pieces), special.sep_token_id], first_indices

    def _run_model(self, piece_ids: np.ndarray, **options: object):
        input_ids = torch.from_numpy(piece_ids).to(self.device)
        attention_mask = input_ids != self.tokenizer.pad_token_id
        with torch.autocast("cuda", torch.bfloat16, input_ids.is_cuda and self.model.training):
            return self.model(input_ids, attention_mask, **options)

    def _encode_example(self, text: str, mentions: list[Span], random: Random):
        words, starts = split_words(text)
        tagged = list(zip(words, encode_tags(starts, mentions, self.labels), strict=True))
        # Unlike the benchmarks, running text has no line break after each sentence.
        if random.random() < 0.5:
            tagged = [(word, tag) for word, tag in tagged if word != "\n"]
        change_case = random.choices([str, str.lower, str.upper], [88, 9, 3])[0]
        piece_ids, first_indices = self.encode_words([change_case(word) for word, _ in tagged])
        targets = np.full(len(piece_ids), IGNORED_TAG)
        targets[first_indices] = [tag for _, tag in tagged[: len(first_indices)]]
        return piece_ids, targets

    def fine_tune(self, examples: Sequence[tuple[str, list[Span]]], step_count: int) -> None:
        random, queue = Random(0), []
        optimizer = torch.optim.AdamW(self.model.parameters(), LEARNING_RATE, fused=True)
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: min(10 * (step + 1) / step_count, 1 - step / step_count)
        )
        self.model.train()
        for step in range(step_count):
            if len(queue) < TRAINING_BATCH_SIZE:
                queue = random.sample(examples, len(examples))
            batch, queue = queue[:TRAINING_BATCH_SIZE], queue[TRAINING_BATCH_SIZE:]
            piece_ids, tags = zip(
                *(self._encode_example(*row, random) for row in batch), strict=True
            )
            targets = torch.from_numpy(pad_rows(tags, IGNORED_TAG)).to(self.device)
            output = self._run_model(
                pad_rows(piece_ids, self.tokenizer.pad_token_id), labels=targets
            )
            output.loss.backward()
            torch.nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
            if step % 100 == 0:
                print(f"teacher step {step}: loss {output.loss.item():.4f}", flush=True)

    def save_pretrained(self, directory: Path) -> None:
        self.model.save_pretrained(directory)
        self.tokenizer.save_pretrained(directory)

    def _prepare_prediction(self) -> None:
        self.model.eval().to(torch.bfloat16 if self.device.type == "cuda" else torch.float32)

    def _build_batches(self, texts: Sequence[str]) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return batches of piece ids, each with a table of its words.

        The table's columns are the text's index, the word's start and end offsets, and the index
        of its first piece in the flattened batch. Line breaks and the end of the text are words
        of length 0.
        """
        rows = []
        for index, text in enumerate(texts):
            words, starts = split_words(text)
            piece_ids, first_indices = self.encode_words(words)
            word_count = len(first_indices)
            table = np.zeros((word_count + 1, 4), np.int32)
            table[:, 0], table[:-1, 3] = index, first_indices
            table[:-1, 1] = table[:-1, 2] = starts[:word_count]
            table[:-1, 2] += np.array([len(w) * (w != "\n") for w in words[:word_count]], np.int32)
            rows.append((piece_ids, table))
        rows.sort(key=lambda row: -len(row[0]))
        batches = []
        while rows:
            row_count = PREDICTION_BATCH_PIECES // len(rows[0][0])
            (piece_ids, tables), rows = zip(*rows[:row_count], strict=True), rows[row_count:]
            padded = pad_rows(piece_ids, self.tokenizer.pad_token_id)
            for index, table in enumerate(tables):
                table[:, 3] += index * padded.shape[1]
            batches.append((padded, np.concatenate(tables)))
        return batches

    def _decode(self, probabilities: np.ndarray, table: np.ndarray) -> Iterator[tuple[int, Span]]:
        """Choose the boundaries with all labels pooled, and then each mention's label."""
        begins, continues = probabilities[:, 1::2], probabilities[:, 2::2]
        kinds = np.stack([probabilities[:, 0], begins.sum(1), continues.sum(1)]).argmax(0)
        kinds[table[:, 1] == table[:, 2]] = 0
        is_first = (kinds == 1) | ((kinds == 2) & (np.roll(kinds, 1) == 0))
        (firsts,), (lasts,) = (
            is_first.nonzero(),
            ((kinds > 0) & (np.roll(kinds, -1) != 2)).nonzero(),
        )
        if len(firsts):
            sums = np.add.reduceat((begins + continues) * (kinds > 0)[:, None], firsts)
            columns = table[firsts, 0], table[firsts, 1], table[lasts, 2], sums.argmax(1)
            for index, start, end, label in zip(*(c.tolist() for c in columns), strict=True):
                yield index, (start, end, self.labels[label])

    @torch.no_grad()
    def label_texts(self, texts: Sequence[str]) -> list[list[Span]]:
        """Return the mentions of each text."""
        self._prepare_prediction()
        mentions: list[list[Span]] = [[] for _ in texts]
        chunk_size = 2000
        for chunk_index, batches in enumerate(map_chunks(self._build_batches, texts, chunk_size)):
            for piece_ids, table in batches:
                probabilities = self._run_model(piece_ids).logits.float().softmax(-1).flatten(0, 1)
                for index, span in self._decode(probabilities.cpu().numpy()[table[:, 3]], table):
                    mentions[chunk_index * chunk_size + index].append(span)
        return mentions

    @torch.no_grad()
    def embed_words(self, words: Sequence[str]) -> Tensor:
        """Return each word's mean states, out of context, in the middle and the last layer."""
        self._prepare_prediction()

        def encode_chunk(chunk: Sequence[str]) -> np.ndarray:
            rows = [self.encode_words([word])[0] for word in chunk]
            return pad_rows(rows, self.tokenizer.pad_token_id)

        parts = []
        for piece_ids in map_chunks(encode_chunk, words, 4096):
            layers = self._run_model(piece_ids, output_hidden_states=True).hidden_states
            states = torch.cat([layers[len(layers) // 2], layers[-1]], -1).float()
            is_word = torch.from_numpy(~np.isin(piece_ids, self.tokenizer.all_special_ids))
            weights = is_word.to(states)[..., None]
            parts.append((states * weights).sum(1) / weights.sum(1).clamp(min=1))
        return torch.cat(parts)
