"""Fixed `datasets` features for predictions, so that empty first batches do not set the types."""

from collections.abc import Iterable

from datasets import Dataset, Features, List, Value

from ..core.document import Document
from ..core.serialization import document_to_dict

_STRING = Value("string")
_INTEGER = Value("int64")
_FLOAT = Value("float64")
_SPAN = {"word": _STRING, "start": _INTEGER, "end": _INTEGER}
_MENTION = {"entity_group": _STRING, **_SPAN}
_ENTITY = {**_MENTION, "score": _FLOAT}
_LINK = {"kb_id": _STRING, "kb_name": _STRING, "link_score": _FLOAT}
_LINKED_ENTITY = {**_ENTITY, **_LINK, "nil_cluster": _STRING}
_CANDIDATE = {**_SPAN, "score": _FLOAT}
_PARSED_WORD = {"id": _INTEGER, **_SPAN, "head": _INTEGER, "deprel": _STRING, "upos": _STRING}

# The output for one text of the span pipeline, of the linking pipeline without and with `top_k`,
# and of the relation pipeline.
ENTITIES_FEATURE = List(_ENTITY)
LINKED_ENTITIES_FEATURE = List(_LINKED_ENTITY)
RANKED_ENTITIES_FEATURE = List({**_LINKED_ENTITY, "candidates": List(_LINK)})
RELATIONS_FEATURE = List({"label": _STRING, "head": _MENTION, "tail": _MENTION, "score": _FLOAT})

_TASK_FEATURES: dict[str, dict[str, object]] = {
    "ner": {"entities": ENTITIES_FEATURE},
    "link": {"entities": LINKED_ENTITIES_FEATURE},
    "relation": {"entities": ENTITIES_FEATURE, "relations": RELATIONS_FEATURE},
    "tag": {"tokens": List(_STRING), "tags": List(_STRING)},
    "classify": {"label": _STRING, "score": _FLOAT},
    "pronoun": {"pronoun": _SPAN, "candidates": List(_CANDIDATE), "answer": _CANDIDATE},
    "parse": {"sentences": List(List(_PARSED_WORD))},
    "lm": {
        "perplexity": _FLOAT,
        "log_likelihood": _FLOAT,
        "num_tokens": _INTEGER,
        "num_unknown": _INTEGER,
    },
}
_PROBLEM_TYPE_FEATURES: dict[str | None, dict[str, object]] = {
    "multi_label_classification": {"label": List(_STRING)},
    "regression": {"label": _FLOAT},
}


def build_output_features(task: str, problem_type: str | None = None) -> Features:
    """Return the features of the predictions of `task`. `problem_type` is that of a classifier."""
    features = _TASK_FEATURES[task]
    if task == "classify":
        features = _PROBLEM_TYPE_FEATURES.get(problem_type, features)
    return Features({"id": _STRING, "text": _STRING, **features})


def build_output_dataset(
    documents: Iterable[Document], task: str, problem_type: str | None = None
) -> Dataset:
    """Return a row for each predicted document. Ids are strings unless all are integers."""
    features = build_output_features(task, problem_type)
    records = list(map(document_to_dict, documents))
    columns = {name: [record.get(name) for record in records] for name in features}
    if all(isinstance(identifier, int) for identifier in columns["id"]):
        features["id"] = _INTEGER
    else:
        columns["id"] = list(map(str, columns["id"]))
    return Dataset.from_dict(columns, features)
