"""Finds and links entities on a CPU, without importing torch or transformers."""

import os

from .loading import find_model_directory, load_predictor
from .predictors.links import KbArgument
from .text_tagger import TextTagger


class EntityTagger(TextTagger):
    """Gives the results of the token-classification or entity-linking pipeline from the engine.

    Calls are thread-safe and fork-safe, and a tagger can be pickled.

    Args:
        model: a span model or a linker: a bundled name, a directory or a Hub id.
        kb: a knowledge base or its source, to link to. It replaces a linker's own.
        link_threshold, find_listed_names: the options of the entity-linking pipeline.
        threads: by default `OMP_NUM_THREADS`, or else one for each core, up to 8.
        dtype: "float32" turns off int8.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] = "en",
        kb: KbArgument | None = None,
        *,
        link_threshold: float | None = None,
        find_listed_names: bool = True,
        threads: int | None = None,
        dtype: str = "auto",
    ) -> None:
        if dtype not in ("auto", "float32"):
            raise ValueError(f"dtype is {dtype!r}; expected 'auto' or 'float32'")
        use_int8 = None if dtype == "auto" else False
        predictor = load_predictor(
            find_model_directory(model),
            kb,
            threads,
            use_int8,
            link_threshold=link_threshold,
            find_listed_names=find_listed_names,
        )
        super().__init__(predictor)
