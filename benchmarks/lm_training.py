"""Trains the default language model, optionally with an equally sized LSTM as its mixing layers.

python benchmarks/lm_training.py fofe|lstm EPOCHS TRAIN DEV OUTPUT [--dropout 0.3]

Tokens, batches, tied softmax, optimizer and schedule are the same for both. Prints, as JSON, the
CPU seconds of training and the dev perplexity at each evaluation.
"""

import argparse
import json
import sys
import time
from contextlib import redirect_stdout
from unittest.mock import patch

from torch import nn

from fofe_hf import modeling_fofe
from fofe_hf.layers.dense import Dropout
from fofe_hf.models import causal_lm
from fofe_hf.training import train
from fofe_hf.training.trainer import TaskTrainer

LSTM_WIDTH = 320


class LSTMLayer(nn.Module):
    """Two layers of `nn.LSTM` between the embeddings and the head."""

    gradient_checkpointing = False

    def __init__(self, width: int, *sizes, dropout: float, **options) -> None:
        super().__init__()
        self.lstm = nn.LSTM(width, LSTM_WIDTH, 2, batch_first=True, dropout=dropout)
        self.dropout = Dropout(dropout)
        self.output = nn.Linear(LSTM_WIDTH, width)
        # Muon is applied to the weights of `nn.Linear` modules, so each LSTM matrix gets one.
        self.linear_proxies = nn.ModuleList()
        for weight in filter(lambda weight: weight.ndim == 2, self.lstm.parameters()):
            self.linear_proxies.append(nn.Linear(*weight.shape[::-1], bias=False))
            self.linear_proxies[-1].weight = weight

    def forward(self, states, history, repeats):
        history.compute_left_codes(
            states[:, None, :1], states.new_zeros(1)
        )  # `score` expects a state.
        padded = history.to_tokens(states)
        return self.output(self.dropout(self.lstm(padded)[0][history.valid_mask]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("system", choices=["fofe", "lstm"])
    parser.add_argument("epochs", type=float)
    for name in ("train", "dev", "output"):
        parser.add_argument(name)
    parser.add_argument("--dropout", type=float, default=0.2)
    parser.add_argument("--weight-decay", type=float, default=0.4)
    options = parser.parse_args()
    settings = {"dropout": options.dropout}
    if options.system == "lstm":
        # The LSTM carries no state between windows, and cannot be saved as a FOFE checkpoint.
        patch.object(modeling_fofe, "MixingLayer", LSTMLayer).start()
        patch.object(causal_lm, "WINDOW_TOKENS", sys.maxsize // 2).start()
        patch.object(modeling_fofe.FOFEPreTrainedModel, "save_pretrained").start()
        settings["num_hidden_layers"] = 1

    points = []
    original_evaluate = TaskTrainer.evaluate
    excluded_seconds = time.process_time()  # Start-up and evaluation.

    def evaluate_and_record(trainer, *args, **kwargs):
        nonlocal excluded_seconds
        start = time.process_time()
        metrics = original_evaluate(trainer, *args, **kwargs)
        points.append([round(start - excluded_seconds), round(metrics["eval_perplexity"], 1)])
        excluded_seconds += time.process_time() - start
        return metrics

    TaskTrainer.evaluate = evaluate_and_record
    with redirect_stdout(sys.stderr):
        result = train(
            "lm",
            options.train,
            options.dev,
            output=options.output,
            overwrite=True,
            tokenizer="whitespace",
            settings=settings,
            num_train_epochs=options.epochs,
            weight_decay=options.weight_decay,
            eval_steps=0.25,
            save_strategy="no",
        )
    report = {"system": options.system, "epochs": options.epochs}
    print(json.dumps(report | {"weights": result.model.num_parameters(), "points": points}))


if __name__ == "__main__":
    main()
