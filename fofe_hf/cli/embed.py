"""Compute word vectors from plain text, or inspect saved ones."""

import argparse
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from ..core.errors import InputError
from .console import disable_loading_progress_bars, escape_text
from .options import LIST_FLAG, add_read_flags, get_read_options, parse_count

if TYPE_CHECKING:
    from ..embeddings import WordVectors

_SETTINGS = ("dimensions", "alpha", "stem_weight", "max_words", "context_words", "min_count")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_flag = parser.add_argument
    add_flag("corpus", nargs="*", help="files, directories or globs, in any format that has text")
    add_flag("--output", metavar="DIR", type=Path)
    add_flag("--word2vec", metavar="FILE", type=Path, help="also write word2vec's text format")
    add_flag("--dimensions", type=parse_count, help="by default 256")
    add_flag("--alpha", type=float, help="the forgetting factor; by default 0.7")
    add_flag("--stem-weight", type=float, help="of words that share a prefix; by default 3")
    add_flag("--max-words", type=parse_count, help="by default 200000")
    add_flag("--context-words", type=parse_count, help="by default 20000")
    add_flag("--min-count", type=parse_count, help="by default 3")
    add_flag("--knowledge", metavar="PATH", **LIST_FLAG, help="pairs: ConceptNet, WordNet or COPA")
    add_flag("--overwrite", action="store_true", help="replace earlier output")
    add_flag = parser.add_argument_group("inspecting").add_argument
    add_flag("--vectors", metavar="SOURCE", help="saved vectors, instead of a corpus")
    add_flag("--evaluate", metavar="PATH", **LIST_FLAG, help="rows of two words and a rating")
    add_flag("--neighbours", metavar="WORD", **LIST_FLAG, help="print the ten nearest words")
    add_read_flags(parser, has_labels=False)


def run(options: argparse.Namespace) -> None:
    from ..data.files import ReadOptions
    from ..data.paths import list_files
    from ..embeddings import WordSpace, enhance_vectors, read_knowledge, read_pairs, read_vectors

    disable_loading_progress_bars()
    needs_output = bool(options.corpus or options.knowledge)
    if bool(options.corpus) == bool(options.vectors) or needs_output != bool(options.output):
        raise InputError("pass a corpus and --output, or --vectors; --knowledge needs --output too")
    encoding = options.encoding or "utf-8"
    with ExitStack() as stack:
        word2vec_path = _reserve_outputs(options, stack)
        paths = [path for source in options.evaluate for path in list_files(source, ReadOptions())]
        rated_pairs = {path: list(read_pairs(path, encoding)) for path in paths}
        related_pairs = [
            pair for source in options.knowledge for pair in read_knowledge(source, encoding)
        ]
        vectors = _compute_vectors(options) if options.corpus else read_vectors(options.vectors)
        if related_pairs:
            vectors = enhance_vectors(vectors, related_pairs)
        if options.output:
            vectors.save_pretrained(options.output)
        if word2vec_path:
            vectors.save_word2vec(word2vec_path)
    lines = [f"{len(vectors.words):,} words, {vectors.values.shape[1]} dimensions"]
    space = WordSpace(vectors)
    for path, pairs in rated_pairs.items():
        spearman, coverage = space.score(pairs).values()
        lines.append(
            f"{path.name}: Spearman {spearman:.3f} on {coverage:.1%} of {len(pairs):,} pairs"
        )
    for word in options.neighbours:
        neighbours = (f"{neighbour} {cosine:.2f}" for neighbour, cosine in space.neighbours(word))
        lines.append(f"{word}: {', '.join(neighbours) or 'no vector'}")
    print(escape_text("\n".join(lines)))


def _reserve_outputs(options: argparse.Namespace, stack: ExitStack) -> Path | None:
    """Check the outputs and lock them on `stack`. Return the temporary path for --word2vec."""
    from ..core.atomic_write import lock_output, write_atomically
    from ..training.output import check_output_directory
    from .guards import check_distinct_from_model, check_output_file

    if options.output:
        if options.vectors:
            check_distinct_from_model(options.output, options.vectors)
        stack.enter_context(lock_output(options.output))
        check_output_directory(options.output, options.overwrite)
    if not options.word2vec:
        return None
    sources = [*options.corpus, *options.knowledge, *options.evaluate]
    check_output_file(
        options.word2vec, [*sources, options.vectors, options.source_dir], options.vectors
    )
    temporary_path = stack.enter_context(write_atomically(options.word2vec))
    if options.word2vec.exists() and not options.overwrite:
        raise InputError(f"{options.word2vec} exists; pass --overwrite to replace it")
    return temporary_path


def _compute_vectors(options: argparse.Namespace) -> WordVectors:
    from tqdm.auto import tqdm

    from ..data.files import STANDARD_INPUT, ReadOptions
    from ..data.reading import stream_documents
    from ..embeddings import embed_corpus

    if any(source == STANDARD_INPUT or Path(source).is_fifo() for source in options.corpus):
        raise InputError("the corpus is read twice, so it cannot be a pipe; save it to a file")

    def iter_lines() -> Iterator[str]:
        read_options = ReadOptions(**get_read_options(options), annotation=None, by_line=True)
        documents = stream_documents(options.corpus, read_options)
        for document in tqdm(documents, "Reading", disable=None):
            yield from document.text.split("\n")

    settings = {name: value for name in _SETTINGS if (value := getattr(options, name)) is not None}
    return embed_corpus(iter_lines, **settings)
