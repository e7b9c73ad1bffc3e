"""The command line: start-up, `fofe predict`, `fofe evaluate`, and the protection of files."""

import csv
import json
import os
import shutil
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout
from itertools import count
from pathlib import Path
from threading import Event

import pytest
import spacy
from pyarrow import parquet
from support import generate_documents, get_words_and_labels, run_python, write_jsonl

from fofe_hf import configuration_fofe
from fofe_hf.cli import COMMANDS, ensemble, kb, options, predict, train
from fofe_hf.cli.streaming import iter_available_batches
from fofe_hf.core import batching
from fofe_hf.core.atomic_write import lock_output
from fofe_hf.data import formats, writers
from fofe_hf.data.files import read_whole
from fofe_hf.kb import entries, sources
from fofe_hf.tasks import TASKS, running

ADA = "Ada Lovelace was born in London."


@pytest.fixture
def corpus(tmp_path, monkeypatch):
    for module in (batching, running):
        monkeypatch.setattr(module, "GROUP_SIZE", 500)
    return write_jsonl(tmp_path / "corpus.jsonl", generate_documents("ner", 100, 7))


def test_texts_and_standard_input(fofe, trained, ner):
    expected = "[Ada Lovelace PER] was born in [London LOC].\n"
    assert fofe("predict", "--model", trained("ner"), ADA) == (0, expected, "")
    command = ["-m", "fofe_hf", "predict", "--model", trained("ner"), "--format", "jsonl"]
    first, second = map(json.loads, run_python(*command, input=f"{ADA}\r\n\r\n北京").splitlines())
    assert (first["id"], first["text"], second["id"]) == ("stdin:1", ADA, "stdin:3")
    assert first["entities"] == [pytest.approx(entity) for entity in ner(ADA)]


def test_taggers_and_classifiers(fofe, trained):
    assert fofe("predict", "--model", trained("tag"), "José left.")[1] == "José/PER left/O ./O\n"
    assert fofe("predict", "--model", trained("classify"), ADA)[1] == f"names\t{ADA}\n"
    assert (
        "writes text, jsonl"
        in fofe("predict", "--model", trained("classify"), "--format=tac", ADA)[2]
    )


def test_workers_keep_order_and_ids(fofe, trained, corpus):
    command = ["predict", "--model", trained("ner"), "--input", corpus, "--format", "jsonl"]
    output = fofe(*command)[1]
    assert [json.loads(line)["id"] for line in output.splitlines()] == [
        f"d{index}" for index in range(100)
    ]
    assert fofe(*command, "--workers", 2)[1] == output


def test_reading_stays_one_group_ahead(trained, corpus):
    consumed = []
    documents = (
        consumed.append(document) or document for document in generate_documents("ner", 1000)
    )
    next(running.Runner(trained("ner")).predict(documents))
    assert len(consumed) < 20


def interrupt_command(fofe, command, monkeypatch):
    """Run the command until its fourth group, and return the list of groups that it labels."""
    groups = []
    format_predictions = predict._format_predictions

    def interrupt_fourth_group(*arguments):
        groups.append(arguments[-1])
        if len(groups) == 4:
            raise KeyboardInterrupt
        return format_predictions(*arguments)

    monkeypatch.setattr(predict, "_format_predictions", interrupt_fourth_group)
    assert fofe(*command)[0] == 130
    return groups


@pytest.mark.parametrize(
    "name", ["out.jsonl", "out.html.gz", "out.csv.zst", "out.tsv.bz2", "out.conll.xz"]
)
def test_an_interrupted_run_resumes(fofe, trained, corpus, tmp_path, monkeypatch, name):
    command = ["predict", "--model", trained("ner"), "--input", corpus]
    output = tmp_path / name
    expected = fofe(*command, "--format", name.split(".")[1])[1]
    output.write_text("an earlier result")
    groups = interrupt_command(fofe, [*command, "--output", output], monkeypatch)
    assert output.read_text() == "an earlier result"
    with open(f"{output}.partial", "a") as file:
        file.write("half a line")
    assert fofe(*command, "--output", output)[0] == 0
    assert sum(map(len, groups)) == 100 + len(groups[3])
    assert read_whole(output) == expected
    assert {file.name for file in tmp_path.iterdir()} == {corpus.name, name}


def test_a_run_does_not_resume_with_other_input(fofe, trained, corpus, tmp_path, monkeypatch):
    output = tmp_path / "out.jsonl"
    command = ["predict", "--model", trained("ner"), "--input", corpus, "--output", output]
    interrupt_command(fofe, command, monkeypatch)
    write_jsonl(corpus, generate_documents("ner", 60, 8))
    assert "start anew" in fofe(*command)[2]
    assert fofe(*command)[0] == 0
    texts = [json.loads(line)["text"] for line in output.read_text().splitlines()]
    assert texts == [document.text for document in generate_documents("ner", 60, 8)]


def test_invalid_input_gives_one_error_line(fofe, trained, corpus, tmp_path):
    original_text = corpus.read_text()
    model = ["--model", trained("ner")]
    for command, message in [
        (["predict", *model, "--input", corpus, "--output", corpus], "also an input"),
        (["evaluate", *model, "--data", corpus, "--errors", corpus], "also an input"),
        (["predict", *model, "--input", tmp_path / "none.txt"], "no such file"),
        (["predict", *model, ADA, "--output", tmp_path / "out.xlsx"], ".xlsx files are not"),
        (["predict", *model, ADA, "--device", "abacus"], "abacus"),
        (["evaluate", *model, "--data", corpus, "--device", "abacus"], "abacus"),
        (["predict", *model, "--format", "pdf"], "invalid choice"),
        (["predict", "--model", tmp_path, ADA], "holds no model"),
        (["predict", "--model", "tester/missing", ADA], "tester/missing"),
    ]:
        status, output, errors = fofe(*command)
        assert (status > 0, output, errors.count("\n")) == (True, "", 1)
        assert message in errors
    assert corpus.read_text() == original_text


def test_evaluate_reports_scores_and_errors(fofe, trained, tmp_path):
    data = tmp_path / "test.conll"
    page = tmp_path / "errors.html"
    data.write_text("Ada B-PER\nLovelace I-PER\nleft O\nOslo B-GPE\n")
    command = ["evaluate", "--model", trained("ner"), "--data", data]
    _, output, errors = fofe(*command, "--json", "--errors", page)
    assert [json.loads(output)[name] for name in ("precision", "recall", "f1")] == [0.5] * 3
    assert '"GPE", which the model lacks' in errors
    assert page.read_text().count('class="error"') == 2
    rows = [line.split() for line in fofe(*command, "--rename-labels", "GPE=LOC")[1].splitlines()]
    assert rows[1:] == [
        [label, *["1.0000"] * 3, support]
        for label, support in [("LOC", "1"), ("PER", "1"), ("(all)", "2")]
    ]
    assert json.loads(fofe(*command, "--json", "--keep-labels", "PER")[1])["f1"] == 1


def test_help_and_kb_import_no_heavy_modules(tmp_path):
    script = f"""
import contextlib, sys
from fofe_hf.cli import main
for command in {[[], *([name] for name in COMMANDS), ["kb", "build"], ["kb", "add"]]}:
    with contextlib.suppress(SystemExit):
        main([*command, "--help"])
assert not sys.modules.keys() & {{"torch", "transformers", "numpy", "huggingface_hub"}}
assert main(["kb", "build", sys.argv[1], "--output", sys.argv[2]]) == 0
assert main(["kb", "add", sys.argv[2], "--id", "X:3", "--name", "ache"]) == 0
assert main(["kb", "add", sys.argv[2]]) == 1
assert not sys.modules.keys() & {{"torch", "transformers"}}
"""
    source = Path(__file__).parent / "kb_cases/terms.obo"
    assert "holds 3 entities" in run_python("-c", script, source, tmp_path / "kb")


def test_the_choices_of_flags_match_the_registries():
    assert set(options.INPUT_FORMATS) == set(formats.READERS)
    assert predict.OUTPUT_FORMATS == writers.OUTPUT_FORMATS
    assert kb.SOURCE_FORMATS == sources.SOURCE_FORMATS
    assert kb.LIST_FIELDS == entries.LIST_FIELDS
    assert list(train.TASK_NAMES) == list(TASKS)
    assert list(ensemble.TASK_NAMES) == [
        name for name, task in TASKS.items() if task.supports_ensembles
    ]
    assert ensemble.COMBINATIONS == configuration_fofe.COMBINATIONS


@pytest.mark.parametrize("error", [RecursionError(), MemoryError(), KeyError("name")])
def test_any_exception_gives_one_error_line(fofe, monkeypatch, error):
    def raise_error(options):
        raise error

    monkeypatch.setattr(predict, "run", raise_error)
    monkeypatch.delenv("FOFE_TRACEBACK", raising=False)
    status, _, errors = fofe("predict", ADA)
    assert (status, errors.count("\n")) == (1, 1)
    assert len(errors) > len("fofe: \n")
    monkeypatch.setenv("FOFE_TRACEBACK", "1")
    with pytest.raises(type(error)):
        fofe("predict", ADA)


def test_table_output_and_null_texts(fofe, trained, tmp_path):
    source = tmp_path / "input.jsonl"
    source.write_text("".join(json.dumps({"text": text}) + "\n" for text in (ADA, None, ADA)))
    command = ["predict", "--model", trained("ner"), "--input", source, "--output"]
    for name in ("out.csv", "out.parquet"):
        assert fofe(*command, tmp_path / name)[0] == 0
    rows = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    assert [row["word"] for row in rows if row["word"]] == ["Ada Lovelace", "London"] * 2
    records = parquet.read_table(tmp_path / "out.parquet").to_pylist()
    assert [len(record["entities"]) for record in records] == [2, 0, 2]
    assert {path.name for path in tmp_path.iterdir()} == {source.name, "out.csv", "out.parquet"}


def test_parquet_on_a_pipe(fofe, trained, tmp_path):
    pipe = tmp_path / "pipe.parquet"
    os.mkfifo(pipe)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        assert fofe("predict", "--model", trained("ner"), ADA, "--output", pipe)[0] == 0
        (tmp_path / "copy").write_bytes(reader.read())
    assert parquet.read_table(tmp_path / "copy")["text"].to_pylist() == [ADA]


def test_a_symbolic_link_keeps_its_target_and_mode(fofe, trained, corpus, tmp_path, monkeypatch):
    target = tmp_path / "target.jsonl"
    target.write_text("an earlier result")
    target.chmod(0o600)
    link = tmp_path / "link.jsonl"
    link.symlink_to(target)
    command = ["predict", "--model", trained("ner"), "--input", corpus, "--output", link]
    interrupt_command(fofe, command, monkeypatch)
    assert target.read_text() == "an earlier result"
    assert [stat.S_IMODE(path.stat().st_mode) for path in tmp_path.glob("target*")] == [0o600] * 3
    assert fofe(*command)[0] == 0
    assert link.is_symlink() and stat.S_IMODE(target.stat().st_mode) == 0o600
    assert len(target.read_text().splitlines()) == 100


@pytest.mark.parametrize("content", ["", "\0\xff", "[]", "{}", '{"settings": "", "size": "1"}'])
def test_a_damaged_progress_file_restarts_the_run(fofe, trained, tmp_path, content):
    output = tmp_path / "out.txt"
    Path(f"{output}.partial").write_text("stale output")
    Path(f"{output}.progress").write_text(content, "latin-1")
    status, _, errors = fofe("predict", "--model", trained("ner"), ADA, "--output", output)
    assert status == 0 and "out.txt.progress is damaged" in errors
    assert output.read_text() == "[Ada Lovelace PER] was born in [London LOC].\n"


def test_a_failed_replacement_keeps_the_predictions(fofe, trained, corpus, tmp_path, monkeypatch):
    def deny_replacement(source, target):
        raise PermissionError(f"{target} is in use")

    command = [
        "predict",
        "--model",
        trained("ner"),
        "--input",
        corpus,
        "--output",
        tmp_path / "out",
    ]
    with monkeypatch.context() as patch:
        patch.setattr("fofe_hf.cli.output.replace_file", deny_replacement)
        assert fofe(*command)[0] == 1
    assert fofe(*command) == (0, "", "Resuming after 100 documents\n")
    assert len((tmp_path / "out").read_text().splitlines()) == 100


def test_a_locked_output_is_refused(fofe, corpus, tmp_path):
    output = tmp_path / "output"
    with lock_output(output):
        for command in [
            ["predict", ADA, "--output"],
            ["evaluate", "--data", corpus, "--errors"],
            ["embed", corpus, "--output"],
            ["embed", "--vectors", corpus, "--word2vec"],
            ["kb", "build", corpus, "--output"],
        ]:
            status, _, errors = fofe(*command, output)
            assert status == 1 and "another command is writing" in errors
    assert list(tmp_path.iterdir()) == [corpus]


def test_no_output_replaces_an_input(fofe, trained, corpus, tmp_path, monkeypatch):
    model = tmp_path / "model"
    shutil.copytree(trained("link"), model, ignore=shutil.ignore_patterns("checkpoint-*"))
    base = shutil.copy(model / "knowledge_base.sqlite", tmp_path / "base")
    partial = shutil.copy(corpus, tmp_path / "out.partial")
    hard_link = tmp_path / "hard_link"
    hard_link.hardlink_to(corpus)
    brat = tmp_path / "brat"
    brat.mkdir()
    (brat / "document.txt").write_text(ADA)
    (brat / "document.ann").write_text("")
    contents = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    with open(corpus) as standard_input:
        monkeypatch.setattr(sys, "stdin", standard_input)
        for command in [
            ["evaluate", "--data", corpus, "--kb", base, "--errors", base],
            ["evaluate", "--data", corpus, "--errors", model / "knowledge_base.sqlite"],
            ["evaluate", "--data", corpus, "--source-dir", brat, "--errors", brat / "document.txt"],
            ["predict", ADA, "--output", model / "config.json"],
            ["predict", "--output", corpus],
            ["predict", "--input", corpus, "--output", hard_link],
            ["predict", "--input", partial, "--output", tmp_path / "out"],
            ["predict", "--input", brat / "document.ann", "--output", brat / "document.txt"],
            ["export", "--output", model, "--overwrite"],
            ["embed", "--vectors", model, "--knowledge", corpus, "--output", model, "--overwrite"],
            ["embed", "--vectors", corpus, "--word2vec", corpus, "--overwrite"],
        ]:
            status, _, errors = fofe(*command, *([] if "embed" in command else ["--model", model]))
            assert status == 1 and "choose another output" in errors
    with open(corpus, "a") as standard_output, redirect_stdout(standard_output):
        assert "standard output is also an input" in fofe("predict", "--input", corpus)[2]
    assert contents == {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    for _ in range(2):
        assert fofe("predict", "--model", model, ADA, "--output", model / "out.jsonl")[0] == 0


@pytest.mark.parametrize("worker_count", [1, 2])
def test_piped_input_is_answered_before_it_ends(trained, worker_count):
    command = [sys.executable, "-m", "fofe_hf", "predict", "--model", str(trained("ner"))]
    command += ["--workers", str(worker_count)]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with ThreadPoolExecutor() as pool, subprocess.Popen(command, text=True, **pipes) as process:
        try:
            for _ in range(2):
                print(ADA, file=process.stdin, flush=True)
                line = pool.submit(process.stdout.readline).result(timeout=400)
                assert line == "[Ada Lovelace PER] was born in [London LOC].\n"
            # The consumer exits, as `head` does, while the input is still open.
            process.stdout.close()
            print(ADA, file=process.stdin, flush=True)
            assert process.wait(timeout=400) == 0
            assert process.stderr.read() == ""
        finally:
            process.kill()


def test_available_batches_are_full_when_the_source_is_fast():
    numbers = count()
    batches = iter_available_batches(numbers, lambda _: 1, max_size=100, timeout=400)
    assert [next(batches), next(batches)] == [list(range(100)), list(range(100, 200))]
    batches.close()
    assert next(numbers) <= 301


def test_available_batches_precede_a_blocking_read_and_an_error():
    is_released = Event()

    def iter_items():
        yield "first"
        is_released.wait()
        yield "second"
        raise KeyError

    batches = iter_available_batches(iter_items(), len, max_size=100)
    assert next(batches) == ["first"]
    is_released.set()
    assert next(batches) == ["second"]
    with pytest.raises(KeyError):
        next(batches)


def test_the_spacy_component(trained, tmp_path, ner):
    nlp = spacy.blank("en")
    nlp.add_pipe("fofe", config={"model": str(trained("ner"))})
    nlp.to_disk(tmp_path)
    loaded = spacy.load(tmp_path, config={"components.fofe.model": "no longer there"})
    for doc in (nlp(ADA), *loaded.pipe([ADA])):
        for spans in (doc.ents, doc.spans["sc"]):
            assert [(span.text, span.label_) for span in spans] == get_words_and_labels(ner(ADA))
