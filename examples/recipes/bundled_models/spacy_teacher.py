"""Runs the entity recognizer of en_core_web_trf in torch, in large batches.

spaCy also ends a mention at each sentence boundary that its parser predicts; here only a line break
does that.
"""

import json
import re
from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from parallel import map_chunks
from safetensors.torch import load_file
from storage import Span
from tokenizers import Tokenizer
from torch import Tensor
from transformers import RobertaModel

WINDOW_SIZE, WINDOW_STRIDE, WINDOWS_PER_BATCH = 144, 104, 512
BOS_ID, PAD_ID, EOS_ID = 0, 1, 2
BEGIN, INSIDE, LAST, UNIT = range(4)

# cuDNN's attention builds a new plan for every input shape.
torch.backends.cuda.enable_cudnn_sdp(False)


class TokenSplitter:
    """spaCy's tokenization of a string without whitespace."""

    def __init__(self, rules: dict) -> None:
        self.exceptions = rules["exceptions"]
        names = ("prefix_search", "suffix_search", "infix_finditer", "url_match")
        self.prefix, self.suffix, self.infix, self.url = (re.compile(rules[n]) for n in names)

    def __call__(self, string: str) -> list[str]:
        prefixes, suffixes = [], []
        while string and string not in self.exceptions and not string.isalpha():
            prefix, suffix = self.prefix.search(string), self.suffix.search(string)
            if prefix and not (suffix and string[: suffix.start()] in self.exceptions):
                prefixes.append(prefix[0])
                string = string[prefix.end() :]
            elif suffix:
                suffixes.insert(0, suffix[0])
                string = string[: suffix.start()]
            else:
                break
        return [*prefixes, *self._split_infixes(string), *suffixes]

    def _split_infixes(self, string: str) -> list[str]:
        if string in self.exceptions:
            return self.exceptions[string]
        if string.isalpha() or self.url.match(string):
            return [string]
        cuts = {
            cut for match in self.infix.finditer(string) if match.start() for cut in match.span()
        }
        return [string[start:end] for start, end in pairwise(sorted({0, len(string), *cuts}))]


class SpacyTeacher:
    """Labels text with the files that `spacy_export.export_teacher` wrote to `directory`."""

    def __init__(self, directory: Path, device: torch.device) -> None:
        rules = json.loads((directory / "rules.json").read_text())
        self.labels, self.split_tokens, self.device = rules["labels"], TokenSplitter(rules), device
        self.tokenizer = Tokenizer.from_file(str(directory / "tokenizer.json"))
        dtype = torch.float16 if device.type == "cuda" else torch.float32
        encoder = RobertaModel.from_pretrained(directory, add_pooling_layer=False, dtype=dtype)
        self.encoder = encoder.to(device).eval()
        self.head = load_file(directory / "head.safetensors", str(device))
        self.encode_string = cache(self._encode_string)

    def _encode_string(self, string: str, follows_space: bool) -> tuple[list[int], list[int]]:
        """Return the piece ids, and each token's length and piece count, flattened."""
        piece_ids, sizes = [], []
        for token in self.split_tokens(string):
            ids = self.tokenizer.encode(" " * (follows_space and not sizes) + token).ids
            piece_ids += ids
            sizes += [len(token), len(ids)]
        return piece_ids, sizes

    def _encode_texts(self, texts: Sequence[str]) -> tuple[np.ndarray, ...]:
        """Return the piece ids, each piece's token index, the windows and a table of the tokens.

        The table's columns are the text's index, the start and end offsets, and whether the token
        ends a line. Special pieces have the index of an extra token after the last.
        """
        piece_ids, piece_tokens, windows, tables, token_count = [], [], [], [], 0
        for index, text in enumerate(texts):
            first_piece, sizes = len(piece_ids), []
            piece_ids.append(BOS_ID)
            for string in text.split():
                string_ids, string_sizes = self.encode_string(string, bool(sizes))
                piece_ids += string_ids
                sizes += string_sizes
            piece_ids.append(EOS_ID)
            lengths, piece_counts = np.array(sizes, np.int64).reshape(-1, 2).T
            piece_tokens += [
                [-1],
                np.repeat(np.arange(len(lengths)) + token_count, piece_counts),
                [-1],
            ]
            token_count += len(lengths)
            characters = np.frombuffer(
                re.sub(r"[^\S\n]", " ", text + "\n").encode("utf-32-le"), "<u4"
            )
            (offsets,) = ((characters != ord(" ")) & (characters != ord("\n"))).nonzero()
            starts, ends = offsets[lengths.cumsum() - lengths], offsets[lengths.cumsum() - 1] + 1
            line_numbers = (characters == ord("\n")).cumsum()[starts]
            ends_line = np.diff(line_numbers, append=-1) != 0
            tables.append(np.stack([np.full_like(starts, index), starts, ends, ends_line], 1))
            last_start = max(first_piece + 1, len(piece_ids) - WINDOW_SIZE + WINDOW_STRIDE)
            for start in range(first_piece, last_start, WINDOW_STRIDE):
                windows.append((min(WINDOW_SIZE, len(piece_ids) - start), start))
        token_indices = np.concatenate(piece_tokens) % (token_count + 1)
        return np.array(piece_ids), token_indices, np.array(sorted(windows)), np.concatenate(tables)

    def _compute_token_states(
        self, piece_ids: Tensor, piece_tokens: Tensor, windows: Tensor
    ) -> Tensor:
        """Average each piece over the windows that contain it, and each token over its pieces."""
        weight = self.head["linear.W"]
        sums = weight.new_zeros(len(piece_ids), len(weight) + 1)
        for batch in windows.split(WINDOWS_PER_BATCH):
            steps = torch.arange(int(batch[:, 0].max()), device=self.device)
            mask = steps < batch[:, :1]
            indices = (batch[:, 1:] + steps) * mask
            states = self.encoder(piece_ids[indices].masked_fill(~mask, PAD_ID), mask)[0]
            counted = torch.nn.functional.pad(states[mask].float() @ weight.T, (0, 1), value=1)
            sums.index_add_(0, indices[mask], counted)
        totals = weight.new_zeros(int(piece_tokens.max()) + 1, len(weight) + 1)
        totals.index_add_(0, piece_tokens, sums / sums[:, -1:])
        return totals[:-1, :-1] / totals[:-1, -1:] + self.head["linear.b"]

    def _choose_actions(self, states: Tensor, table: Tensor) -> Tensor:
        """Run spaCy's greedy BILUO transition system over all texts at once."""
        weight, bias, padding = (self.head[f"precomputable_affine.{n}"] for n in ("W", "b", "pad"))
        features = torch.cat([torch.einsum("ti,fopi->tfop", states, weight), padding])
        label_count, action_indices = len(self.labels), torch.arange(len(bias), device=self.device)
        kinds, labels = action_indices // label_count, action_indices % label_count
        is_opening = (kinds == BEGIN) | (kinds == UNIT) | (action_indices == len(bias) - 1)
        is_continuing, leaves_open = (kinds == INSIDE) | (kinds == LAST), kinds <= INSIDE
        lengths = table[:, 0].unique_consecutive(return_counts=True)[1]
        firsts = lengths.cumsum(0) - lengths
        open_starts, open_labels = torch.full_like(firsts, -1), torch.zeros_like(firsts)
        actions = table.new_zeros(len(table) + 1)
        ends_line = torch.nn.functional.pad(table[:, 3], (0, 1), value=1).bool()
        for step in range(int(lengths.max())):
            current, is_open = torch.where(step < lengths, firsts + step, -1), open_starts >= 0
            previous = torch.where(is_open, current - 1, -1)
            scores = features[current, 0] + features[open_starts, 1] + features[previous, 2] + bias
            continuing = is_continuing & (labels == open_labels[:, None])
            valid = torch.where(is_open[:, None], continuing, is_opening)
            valid &= ~(ends_line[current, None] & leaves_open)
            actions[current] = chosen = scores.amax(-1).masked_fill(~valid, -torch.inf).argmax(1)
            open_starts = torch.where(leaves_open[chosen], open_starts.where(is_open, current), -1)
            open_labels = labels[chosen]
        return actions[:-1]

    @torch.inference_mode()
    def label_texts(self, texts: Sequence[str]) -> list[list[Span]]:
        """Return the mentions of each text."""
        mentions: list[list[Span]] = [[] for _ in texts]
        chunk_size = 3000
        for chunk_index, arrays in enumerate(map_chunks(self._encode_texts, texts, chunk_size)):
            *inputs, device_table = (torch.from_numpy(array).to(self.device) for array in arrays)
            actions = self._choose_actions(self._compute_token_states(*inputs), device_table)
            kinds, labels = np.divmod(actions.cpu().numpy(), len(self.labels))
            firsts, lasts = np.isin(kinds, (BEGIN, UNIT)), np.isin(kinds, (LAST, UNIT))
            table = arrays[-1]
            columns = table[firsts, 0], table[firsts, 1], table[lasts, 2], labels[firsts]
            for index, start, end, label in zip(*(c.tolist() for c in columns), strict=True):
                mentions[chunk_index * chunk_size + index].append((start, end, self.labels[label]))
        return mentions
