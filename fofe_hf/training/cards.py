"""The model card of a trained model."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from huggingface_hub import EvalResult, ModelCard, ModelCardData

from ..configuration_fofe import FOFEConfig
from ..data.formats import get_public_name
from ..metrics.spans import Scores
from ..tasks.specification import Task
from .corpus import Corpus
from .default_start import describe_bundled_model
from .recipe import Recipe

_TEMPLATE = """---
{metadata}
---

# {title}

A FOFE network for {pipeline}, trained with the `fofe-hf` package.

## Usage

```python
import fofe_hf  # Without the package, leave this out and pass trust_remote_code=True.
from transformers import pipeline

model = pipeline("{pipeline}", model={location}{extra_arguments})
print(model({example}))
```

## Labels

{labels}

## Data

{data}

## Scores on the dev data

The same data chose the checkpoint and its settings, so expect less on new text.

{scores}

## Settings

{settings}
"""


def _format_code(value: object) -> str:
    """Return a Markdown code span, in which no character is markup."""
    return "`" + re.sub(r"[`\x00-\x1f]", " ", str(value)) + "`"


def get_source_names(source: object) -> list[str]:
    """Return the name of each path in `source`, without its directories."""
    items = source if isinstance(source, list | tuple) else [source]
    paths = [os.fspath(item) for item in items if isinstance(item, str | os.PathLike)]
    return [describe_bundled_model(path) or get_public_name(path) for path in paths] or ["unnamed"]


def _format_sources(source: object) -> str:
    return ", ".join(map(_format_code, get_source_names(source)))


def describe_data(corpus: Corpus, other_corpora: Sequence[Corpus] = ()) -> list[str]:
    """Return lines of Markdown: one on the training data, one on the dev data, then any others."""
    data = corpus.data
    origin = f", {_format_code(data.labeller.origin)}" if data.labeller else ""
    dev_names = "held out" if data.dev is None else _format_sources(data.dev)
    return [
        f"Training: {_format_sources(data.train)}, {len(corpus.train):,} documents{origin}.",
        f"Dev: {dev_names}, {len(corpus.dev):,} documents.",
        *(
            f"Trained together with: {_format_sources(other.data.train)}."
            for other in other_corpora
        ),
        *(
            f"{kind}: {count:,}."
            for kind, count in corpus.diagnostics.counts.items()
            if "model-labelled" in kind
        ),
    ]


def describe_recipe(recipe: Recipe) -> dict[str, object]:
    """Return the settings of `recipe` that may be published."""
    settings: dict[str, object] = {
        "init": get_source_names(recipe.init_model)[0] if recipe.init_model else "none",
        "preset": recipe.preset or "default",
        "vectors": ", ".join(get_source_names(recipe.vectors)) if recipe.vectors else "none",
    }
    if recipe.teacher:
        settings["teacher"] = get_source_names(recipe.teacher)[0]
    if recipe.kb is not None:
        settings["kb"] = get_source_names(recipe.kb)[0]
    return settings | dict(recipe.settings)


@dataclass
class Provenance:
    """What a model card reports about how its model was trained.

    Attributes:
        train_names, dev_names: the results of `get_source_names` for the data.
        data_lines: lines of Markdown about the data.
    """

    train_names: list[str]
    dev_names: list[str]
    data_lines: list[str]
    settings: dict[str, object]
    license: str | None
    language: str | None
    scores: Scores = field(default_factory=dict)

    @classmethod
    def from_corpus(
        cls, corpus: Corpus, recipe: Recipe, other_corpora: Sequence[Corpus] = ()
    ) -> Provenance:
        """Return the provenance of a model trained on `corpus`, without scores."""
        data = corpus.data
        return cls(
            train_names=get_source_names(data.train),
            dev_names=get_source_names(data.train if data.dev is None else data.dev),
            data_lines=describe_data(corpus, other_corpora),
            settings=describe_recipe(recipe),
            license=recipe.license,
            language=recipe.language,
        )


def build_model_card(
    config: FOFEConfig, task: Task, provenance: Provenance, location: str, title: str
) -> ModelCard:
    """Return the card of one task's model, whose usage example loads it from `location`."""
    scores = {
        name: round(value, 4)
        for name, value in provenance.scores.items()
        if isinstance(value, float)
    }
    dev_name = provenance.dev_names[0]
    results = [
        EvalResult(task.pipeline, dev_name, dev_name, name, value, dataset_split="validation")
        for name, value in scores.items()
    ]
    metadata = ModelCardData(
        library_name="transformers",
        pipeline_tag=task.pipeline,
        tags=["fofe"],
        license=provenance.license,
        language=provenance.language,
        datasets=[name.partition(":")[0] for name in provenance.train_names if "/" in name] or None,
        model_name=title,
        eval_results=results or None,
    )
    labels = [label for label in config.id2label.values() if label not in task.reserved_labels]
    labels += config.relation_labels
    needs_kb = task.name == "link" and not config.save_kb
    return ModelCard(
        _TEMPLATE.format(
            metadata=metadata.to_yaml(),
            title=_format_code(title),
            pipeline=task.pipeline,
            example=task.example,
            location=ascii(location),
            extra_arguments=', kb="YOUR_BASE"' if needs_kb else "",
            labels=", ".join(map(_format_code, labels)) or "None.",
            data="\n".join(f"- {line}" for line in provenance.data_lines),
            scores="\n".join(f"- {name}: {value}" for name, value in scores.items()) or "None.",
            settings="\n".join(
                f"- {name}: {_format_code(value)}" for name, value in provenance.settings.items()
            ),
        )
    )
