"""The text-classification pipeline."""

import os
from typing import Any

import torch
from transformers import TextClassificationPipeline

from ..compatibility import get_default_parameters
from ..inference.backend_selection import AutoBackend
from ..runtime.predictors.classification import ClassPredictor


class FOFEClassificationPipeline(TextClassificationPipeline):
    """The stock pipeline, with plain texts scored by the predictor, in flat memory at any length.

    Text pairs, and calls with tokenizer options such as `truncation`, take the stock path.

    Args:
        dtype: "float32" turns off int8, which a CPU uses by default.
        backend: "onnx" or "torch", for this pipeline alone; by default `model.backend`.
    """

    def __init__(self, backend: str | None = None, **kwargs: object) -> None:
        super().__init__(**kwargs)
        use_reduced_precision = kwargs.get("dtype") in (None, "auto")
        self.backend = AutoBackend(
            self.model, self.tokenizer, backend, use_reduced_precision, use_disk_cache=True
        )
        self.predictor = ClassPredictor(self.backend)

    def __call__(self, inputs: object, **options: object) -> object:
        """Score a list of plain texts in one pass, whatever the `batch_size`."""
        if not (isinstance(inputs, list) and inputs and all(type(text) is str for text in inputs)):
            return super().__call__(inputs, **options)
        call_options = {
            name: options[name] for name in options.keys() - {"batch_size", "num_workers"}
        }
        tokenizer_options, _, postprocess_options = map(
            dict.__or__, get_default_parameters(self), self._sanitize_parameters(**call_options)
        )
        if tokenizer_options:
            return super().__call__(inputs, **options)
        logits = torch.from_numpy(self.predictor.score_texts(inputs))
        return [self.postprocess({"logits": row}, **postprocess_options) for row in logits.split(1)]

    def save_pretrained(self, save_directory: str | os.PathLike[str], **kwargs: object) -> None:
        """Save the tokenizer and the model, which copies the pipelines' code with its own."""
        self.model.save_pretrained(save_directory, **kwargs)
        self.tokenizer.save_pretrained(save_directory, **kwargs)

    def preprocess(self, inputs: object, **tokenizer_options: object) -> dict[str, object]:
        if isinstance(inputs, str) and not tokenizer_options:
            return {"text": inputs}
        return super().preprocess(inputs, **tokenizer_options)

    def _forward(self, model_inputs: dict[str, Any]) -> dict[str, torch.Tensor]:
        if "text" not in model_inputs:
            return super()._forward(model_inputs)
        texts = model_inputs["text"]  # With `batch_size`, a list.
        logits = self.predictor.score_texts([texts] if isinstance(texts, str) else texts)
        return {"logits": torch.from_numpy(logits)}
