"""Selects the bundled model that a run starts from, or takes its word vectors from."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from ..bundled import BUNDLED_MODELS, default_model
from ..configuration_fofe import FieldRole, FOFEConfig
from .corpus import Corpus
from .languages import detect_language
from .recipe import Recipe

CONLL_LABELS = ("PER", "ORG", "LOC", "MISC")
ONTONOTES_LABELS = (
    *("PERSON", "NORP", "FAC", "ORG", "GPE", "LOC", "PRODUCT", "EVENT", "WORK_OF_ART", "LAW"),
    *("LANGUAGE", "DATE", "TIME", "PERCENT", "MONEY", "QUANTITY", "ORDINAL", "CARDINAL"),
)
_LANGUAGE_NAMES = {"en": "English", "es": "Spanish", "zh": "Chinese"}
# The labels of bundled models that a data label can start from, in order of preference.
_EQUIVALENT_LABELS = {
    **dict.fromkeys(["PER", "PERS", "PERSON"], ("PER", "PERSON")),
    **dict.fromkeys(["ORGANIZATION", "ORGANISATION"], ("ORG",)),
    # Most locations are countries and cities, which OntoNotes labels GPE.
    **dict.fromkeys(["GPE", "LOC", "LOCATION"], ("GPE", "LOC")),
    "FACILITY": ("FAC",),
}


def match_labels(data_labels: Iterable[str], model_labels: Collection[str]) -> dict[str, str]:
    """Map each of `data_labels` that has an equivalent in `model_labels` to that equivalent."""
    normalized = {label: label.upper().replace("-", "_").replace(" ", "_") for label in data_labels}
    matches = {}
    for label, name in normalized.items():
        candidates = _EQUIVALENT_LABELS.get(name, (name,))
        if name in ("LOC", "LOCATION") and "GPE" in normalized.values():
            candidates = ("LOC",)
        if match := next(
            (candidate for candidate in candidates if candidate in model_labels), None
        ):
            matches[label] = match
    return matches


def select_bundled_model(language: str, label_counts: Counter[str]) -> str:
    """Return the name of the bundled model of `language` whose labels cover the most mentions."""

    def count_covered_mentions(model_labels: Collection[str]) -> int:
        return sum(label_counts[label] for label in match_labels(label_counts, model_labels))

    advantage = count_covered_mentions(ONTONOTES_LABELS) - count_covered_mentions(CONLL_LABELS)
    has_gpe = "GPE" in map(str.upper, label_counts)
    if language == "en" and (advantage > 0 or (advantage == 0 and has_gpe)):
        return "en-ontonotes"
    return language


def apply_default_start(corpora: Sequence[Corpus], recipe: Recipe) -> Recipe:
    """Return `recipe` with a bundled model as `init` or `vectors`, where it leaves that open."""
    if recipe.init or recipe.vectors or recipe.tokenizer:
        return recipe
    first = corpora[0]
    language = detect_language([document.text for document in first.train])
    if language is None:
        return recipe
    is_discovery = len(corpora) == 1 and first.task.name in ("ner", "link")
    shape_fields = recipe.settings.keys() - FOFEConfig.get_field_names(FieldRole.SHAPE_INDEPENDENT)
    if is_discovery and not (recipe.preset or shape_fields):
        name = select_bundled_model(language, first.hooks.count_labels(first.train))
        return replace(recipe, init=default_model(name))
    if all(corpus.hooks.needs_vectors for corpus in corpora):
        return replace(recipe, vectors=[default_model(language)])
    return recipe


def describe_bundled_model(source: str | Path) -> str | None:
    """Return a description for logs and cards if `source` is a bundled model's directory."""
    for name in BUNDLED_MODELS:
        if str(source) == default_model(name):
            language = _LANGUAGE_NAMES[name.partition("-")[0]]
            return f'the bundled {language} model "{name}" (CC BY-SA 4.0)'
    return None
