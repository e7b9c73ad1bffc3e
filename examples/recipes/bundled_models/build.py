"""Builds one bundled model from a data directory. Run it again to resume after an interruption.

python examples/recipes/bundled_models/build.py MODEL DATA WORK OUTPUT [options]

README.md in this directory describes the stages and the inputs.
"""

import argparse
import math
import shutil
from pathlib import Path

import torch
from settings import MODELS
from spacy_export import export_teacher, export_vectors
from stages import Stages
from storage import Workspace, create_atomically
from synthetic import CHARACTER_COUNTS

CARD_DIRECTORY = Path(__file__).with_name("cards")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    add = parser.add_argument
    add("model", choices=MODELS)
    add("data_directory", type=Path)
    add("work_directory", type=Path, help="holds intermediate files; all models can share it")
    add("output_directory", type=Path)
    add("--encoder", default="FacebookAI/xlm-roberta-large", help="what teachers start from")
    add("--spacy-teacher", type=Path, help="the pipeline directory of en_core_web_trf")
    add("--spacy-vectors", type=Path, nargs="+", default=[], help="pipelines with English vectors")
    add("--teacher-steps", type=int, help="default: see settings.py")
    add("--steps", type=int, help="the student's steps; default: see settings.py")
    add("--rows", type=int, default=64, help="rows of 512 words in each of the student's batches")
    add("--max-seconds", type=float, default=math.inf, help="limits the student's training time")
    add("--synthetic-characters", type=int, help="default: see synthetic.py")
    options = parser.parse_args()
    if options.model == "en-ontonotes" and not options.spacy_teacher:
        parser.error("en-ontonotes requires --spacy-teacher")
    if MODELS[options.model].language == "en" and not options.spacy_vectors:
        parser.error(f"{options.model} requires --spacy-vectors")
    return options


def prepare_language(stages: Stages, options: argparse.Namespace) -> None:
    """Create the text and vectors of a language, with the teacher of the model named after it."""
    settings, workspace = stages.settings, stages.workspace
    vector_paths = []
    for directory in options.spacy_vectors if settings.language == "en" else []:
        vector_paths.append(workspace.get_vector_path(directory.name))
        if not vector_paths[-1].exists():
            with create_atomically(vector_paths[-1]) as path:
                export_vectors(directory, path)
    stages.extract_text(options.data_directory)
    step_count = options.teacher_steps or settings.teacher_step_count
    stages.fine_tune_teacher(options.data_directory, options.encoder, step_count)
    for corpus in settings.open_corpora:
        stages.label_corpus(corpus)
    stages.generate_text(options.synthetic_characters or CHARACTER_COUNTS[settings.language])
    stages.compute_vectors(vector_paths)


def main() -> None:
    options = parse_arguments()
    settings, workspace = MODELS[options.model], Workspace(options.work_directory)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    prepare_language(Stages(settings.language, workspace, device), options)
    if not workspace.get_teacher_path(options.model).exists():
        with create_atomically(workspace.get_teacher_path(options.model)) as path:
            export_teacher(options.spacy_teacher, path)
    stages = Stages(options.model, workspace, device)
    for corpus in settings.corpus_shares:
        stages.label_corpus(corpus)
    step_count = options.steps or settings.step_count
    stages.train_model(options.output_directory, step_count, options.rows, options.max_seconds)
    shutil.copyfile(CARD_DIRECTORY / f"{options.model}.md", options.output_directory / "README.md")


if __name__ == "__main__":
    main()
