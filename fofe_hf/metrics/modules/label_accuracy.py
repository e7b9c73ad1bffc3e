"""The label scorer as an `evaluate` module."""

import datasets
import evaluate

from fofe_hf.metrics.labels import Labels, label_scores
from fofe_hf.metrics.spans import Scores


class LabelAccuracy(evaluate.Metric):
    """Takes, for each item, a label or a list of labels."""

    def _info(self) -> evaluate.MetricInfo:
        dtypes = [datasets.Value("string"), datasets.Value("int64")]
        return evaluate.MetricInfo(
            description="Accuracy, and precision, recall and F1 micro-averaged and per label.",
            citation="",
            features=[
                datasets.Features({"predictions": feature, "references": feature})
                for feature in [*map(datasets.List, dtypes), *dtypes]
            ],
        )

    def _compute(self, predictions: Labels, references: Labels) -> Scores:
        return label_scores(predictions, references)
