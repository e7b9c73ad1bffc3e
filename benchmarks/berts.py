"""Builds and scores the BERT baselines of speed.py: bfloat16 in torch, and int8 in ONNX Runtime.

python benchmarks/berts.py DATA
"""

import sys
import tempfile
import warnings
from itertools import batched

import onnxruntime
import torch
from onnxruntime.quantization import quantize_dynamic
from onnxruntime.transformers.optimizer import optimize_model
from transformers import pipeline

from fofe_hf.data import Document, read_documents
from fofe_hf.data.tags import tags_to_spans
from fofe_hf.layers.dense import has_fast_bfloat16
from fofe_hf.metrics import span_scores

INPUT_NAMES = ["input_ids", "attention_mask"]
BATCH_SIZE = 8


def build_bfloat16_pipeline(model_name: str):
    dtype = "bfloat16" if has_fast_bfloat16(use_cpu=True) else "float32"
    return pipeline("ner", model_name, dtype=dtype, aggregation_strategy="first", device="cpu")


def build_int8_pipeline(model_name: str, threads: int):
    ner = pipeline("ner", model_name, aggregation_strategy="first", device="cpu")
    example = ner.tokenizer(["Ada Lovelace left London.", "Ada"], padding=True, return_tensors="pt")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as directory, warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            ner.model,
            kwargs={name: example[name] for name in INPUT_NAMES},
            f=f"{directory}/float32.onnx",
            input_names=INPUT_NAMES,
            dynamic_axes={name: [0, 1] for name in INPUT_NAMES},
            dynamo=False,
        )
        optimize_model(f"{directory}/float32.onnx").save_model_to_file(f"{directory}/fused.onnx")
        extra_options = {"DefaultTensorType": 1}  # Type inference fails on fused operators.
        quantize_dynamic(
            f"{directory}/fused.onnx",
            f"{directory}/int8.onnx",
            per_channel=True,
            extra_options=extra_options,
        )
        session = onnxruntime.InferenceSession(f"{directory}/int8.onnx", options)

    def forward(**inputs):
        [logits] = session.run(None, {name: inputs[name].numpy() for name in INPUT_NAMES})
        return {"logits": torch.from_numpy(logits)}

    ner.model.forward = forward
    return ner


@torch.inference_mode()
def predict_spans(ner, lines: tuple[Document, ...]):
    """Yield each line's spans, decoded from the tag of each word's first token as in training."""
    words = [[line.text[start:end] for start, end in line.words] for line in lines]
    batch = ner.tokenizer(words, is_split_into_words=True, padding=True, return_tensors="pt")
    logits = ner.model(**{name: batch[name] for name in INPUT_NAMES})["logits"]
    tag_ids = logits.argmax(-1).tolist()
    for row, line in enumerate(lines):
        first_tokens = (batch.word_to_tokens(row, word).start for word in range(len(line.words)))
        tags = [ner.model.config.id2label[tag_ids[row][token]] for token in first_tokens]
        yield [
            (line.words[start][0], line.words[end - 1][1], label)
            for start, end, label in tags_to_spans(tags)
        ]


def main(data: str) -> None:
    lines = [line for document in read_documents(data) for line in document.split_lines()]
    lines.sort(key=lambda line: len(line.text))
    pipelines = {
        "bert-base-NER": build_bfloat16_pipeline("dslim/bert-base-NER"),
        "distilbert-NER": build_int8_pipeline("dslim/distilbert-NER", threads=1),
    }
    for name, ner in pipelines.items():
        batches = batched(lines, BATCH_SIZE, strict=False)
        predictions = [spans for batch in batches for spans in predict_spans(ner, batch)]
        f1 = span_scores(predictions, [line.mentions for line in lines])["f1"]
        print(f"{name}: F1 {100 * f1:.1f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
