"""What `fofe train` validates, reports and learns."""

import json
from dataclasses import replace
from random import Random

import pytest
import torch
from support import (
    SMALL_SETTINGS,
    generate_documents,
    get_mention_texts,
    get_words_and_labels,
    write_jsonl,
)
from tokenizers import ByteLevelBPETokenizer
from transformers import PreTrainedTokenizerFast, pipeline

from fofe_hf.core.document import join_documents
from fofe_hf.core.tokenization import Aligner
from fofe_hf.data import Document, InputError, Mention
from fofe_hf.embeddings.word_tokenizer import build_tokenizer
from fofe_hf.tasks import Runner
from fofe_hf.tasks.augmentation import AugmentationRates, Augmenter
from fofe_hf.tasks.passages import PASSAGE_WORDS, pack_passages
from fofe_hf.training import MuonAdamW, train
from fofe_hf.training.mixture import Mixture, TaskStream

SHORT_RUN = {
    "settings": SMALL_SETTINGS,
    "max_steps": 250,
    "eval_strategy": "no",
    "save_strategy": "no",
}
SHORT_RUN |= {"learning_rate": 0.01}
ONE_STEP_FLAGS = [
    "--max_steps",
    1,
    *(f"--set={name}={value}" for name, value in SMALL_SETTINGS.items()),
]


def test_the_summary_counts_changed_and_unlearnable_annotations(fofe, tmp_path):
    text = "Bank of Oslo " + "very " * 70
    spans = [[0, 12, "ORG"], [8, 13, "LOC"], [8, 10, "LOC"], [13, 362, "ORG"]]
    (tmp_path / "train.jsonl").write_text(json.dumps({"text": text, "entities": spans}))
    (tmp_path / "dev.conll").write_text("it O\n\nAda B-PER\n")
    flags = ["--train", tmp_path / "train.jsonl", "--dev", tmp_path / "dev.conll", *ONE_STEP_FLAGS]
    status, output, errors = fofe("train", "ner", *flags, "--output", tmp_path / "out")
    assert status == 0
    assert output.startswith("Dev scores")
    for expected in [
        "ner train: 1 documents, 73 words, 4 mentions, 2 nested\n  ORG 2, LOC 2",
        f"trimmed of edge spaces: 1 ({tmp_path}/train.jsonl:1 'Oslo ')",
        "start or end inside a word, and count as misses: 1",
        "wider than 64 words, and count as misses: 1",
        f'"PER", which training lacks, count as misses: 1 ({tmp_path}/dev.conll:3)',
    ]:
        assert expected in errors


def test_a_mention_inside_a_word_is_a_miss(trained):
    gold = Document("", "Ada Lovelace left.", [Mention(0, 12, "PER"), Mention(13, 15, "LOC")])
    scores, _, _ = Runner(trained("ner")).evaluate([gold])
    assert scores["recall"] == 0.5


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        ("a O\n\nb O\n", [], "train.conll:1: the training data has no mentions"),
        ("", [], "holds no text"),
        ("a\nb\n", [], "train.conll:1: found no mentions"),
        ("a B-X\n", [], "too little data"),
        ("a B-X\n\nb B-X\n", ["--set", "width=1"], "no field 'width'"),
        ("a B-X\n\nb B-X\n", ["--set", "dropout=much"], "dropout"),
        ("a B-X\n\nb B-X\n", ["--epochs", "1"], "unrecognized arguments: --epochs"),
        ("a B-X\n\nb B-X\n", ["--init", "x", "--vectors", "y"], "--init brings its own"),
        ("a B-X\n\nb B-X\n", ["--vectors", "missing.txt"], "missing.txt"),
    ],
)
def test_invalid_input_fails_in_one_line_before_training(fofe, tmp_path, content, flags, message):
    (tmp_path / "train.conll").write_text(content)
    paths = ["--train", tmp_path / "train.conll", "--output", tmp_path / "out"]
    status, output, errors = fofe("train", "ner", *paths, *flags)
    assert (status, output, list(tmp_path.glob("out/*"))) == (1, "", [])
    assert message in errors.splitlines()[-1]


@pytest.mark.parametrize(
    ("accelerator", "options"),
    [("mps", {}), ("cuda", {"device": "cpu"}), ("cuda", {"use_cpu": True})],
)
def test_training_stays_on_the_cpu(accelerator, options, tmp_path, monkeypatch):
    monkeypatch.setattr(
        torch.accelerator, "current_accelerator", lambda **_: torch.device(accelerator)
    )
    monkeypatch.setattr("fofe_hf.training.trainer.TaskTrainer.train", fail_with_arguments)
    with pytest.raises(InterruptedError) as interruption:
        train(
            "ner",
            generate_documents("ner", 30),
            output=tmp_path,
            settings=SMALL_SETTINGS,
            **options,
        )
    [arguments] = interruption.value.args
    assert arguments.use_cpu
    assert not arguments.dataloader_pin_memory


def fail_with_arguments(trainer, **kwargs):
    raise InterruptedError(trainer.args)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "gpu"}, "no torch device"),
        ({"device": "cuda:99"}, "not available"),
        ({"device": "cuda", "use_cpu": True}, "contradicts"),
    ],
)
def test_an_unusable_device_fails_before_the_data_is_read(options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        train("ner", tmp_path / "missing.jsonl", output=tmp_path, **options)


def test_a_model_is_overwritten_only_with_the_flag(fofe, tmp_path):
    data = write_jsonl(tmp_path / "a.jsonl", generate_documents("ner", 40))
    weights_path = tmp_path / "model.safetensors"
    command = ["train", "ner", "--train", data, "--output", tmp_path, *ONE_STEP_FLAGS]
    assert "ner dev (held out): 4 documents" in fofe(*command)[2]
    old_weights = weights_path.read_bytes()
    assert "--overwrite" in fofe(*command, "--seed", 1)[2]
    assert weights_path.read_bytes() == old_weights
    assert fofe(*command, "--seed", 1, "--overwrite")[0] == 0
    assert weights_path.read_bytes() != old_weights


def test_chinese_gets_bigrams_that_do_not_cross_texts(tmp_path):
    text = "鲁迅在北京工作"
    mentions = [Mention(0, 2, "PER"), Mention(3, 5, "LOC")]
    documents = [Document(index, text, mentions) for index in range(9)]
    train("ner", documents, output=tmp_path, **SHORT_RUN | {"max_steps": 60})
    ner = pipeline("ner", model=tmp_path)
    assert ner.model.config.num_bigram_buckets
    assert get_words_and_labels(ner(text)) == get_mention_texts(documents[0])
    assert ner(["在北", text, "工作" * 9])[1] == list(map(pytest.approx, ner(text)))


def test_multitask_flags_name_and_weight_tasks(fofe, tmp_path):
    ner_path = write_jsonl(tmp_path / "ner.jsonl", generate_documents("ner", 40))
    tag_path = write_jsonl(tmp_path / "tag.jsonl", generate_documents("tag", 40))
    output = tmp_path / "out"
    flags = ["--train", ner_path, f"pos:tag={tag_path}", "--dev", f"pos={tag_path}"]
    flags += ["--weights", "pos=2", "--output", output, *ONE_STEP_FLAGS]
    assert fofe("train", "multitask", *flags)[0] == 0
    assert Runner(output).task.name == "ner"
    assert Runner(output / "tasks/pos").task.name == "tag"


def test_nested_mentions_are_learned_and_decoded(tmp_path):
    def add_outer_mention(document):
        if not document.text.startswith("the "):
            return document
        outer = Mention(0, len(document.text) - len(" grew ."), "ORG.NOM")
        return replace(document, mentions=[outer, *document.mentions])

    documents = list(map(add_outer_mention, generate_documents("ner", 400)))
    train("ner", documents, output=tmp_path, **SHORT_RUN)
    entities = pipeline("ner", model=tmp_path)("the Oslo-based firm grew.")
    assert get_words_and_labels(entities) == [("the Oslo-based firm", "ORG.NOM"), ("Oslo", "LOC")]


def test_fine_tuning_on_one_new_label_preserves_the_old_ones(trained, tmp_path):
    def label_only_rain(document):
        start = document.text.find("rained")
        return replace(document, mentions=[Mention(start, start + 6, "RAIN")] if start > 0 else [])

    documents = list(map(label_only_rain, generate_documents("ner", 300)))
    train("ner", documents, output=tmp_path, init=trained("ner"), max_steps=100, eval_steps=0.5)
    texts = ["Ada Lovelace left.", "it rained and it rained again."]
    expected = [[("Ada Lovelace", "PER")], [("rained", "RAIN")]]
    assert list(map(get_words_and_labels, pipeline("ner", model=tmp_path)(texts))) == expected


@pytest.mark.parametrize("variant", ["paper", "whitespace", "stock"])
def test_other_presets_and_tokenizers_learn(variant, tmp_path):
    documents = generate_documents("ner", 300)
    options = {"tokenizer": variant}
    if variant == "paper":
        options = {"preset": "paper", "settings": {"head_hidden_sizes": [64]}, "max_steps": 100}
    elif variant == "stock":
        bpe = ByteLevelBPETokenizer()
        bpe.train_from_iterator([document.text for document in documents], show_progress=False)
        PreTrainedTokenizerFast(tokenizer_object=bpe._tokenizer).save_pretrained(tmp_path / "bpe")
        options = {"tokenizer": str(tmp_path / "bpe")}
    train("ner", documents, output=tmp_path / "out", **SHORT_RUN | options)
    ner = pipeline("ner", model=tmp_path / "out")
    entities = ner("it rained .\nAcme hired Ada Lovelace today .")
    assert get_words_and_labels(entities) == [("Acme", "ORG"), ("Ada Lovelace", "PER")]


@pytest.mark.parametrize(
    ("build_label", "problem_type", "metric"),
    [
        (
            lambda mentions: sorted({mention.label for mention in mentions}),
            "multi_label_classification",
            "f1",
        ),
        (lambda mentions: len(mentions) / 2, "regression", "pearson"),
    ],
)
def test_multi_label_and_regression_are_inferred(build_label, problem_type, metric, tmp_path):
    documents = [
        Document(document.id, document.text, label=build_label(document.mentions))
        for document in generate_documents("ner", 400)
    ]
    result = train("classify", documents, output=tmp_path, **SHORT_RUN)
    assert result.model.config.problem_type == problem_type
    assert Runner(tmp_path).evaluate(documents[:50])[0][metric] > 0.9
    assert pipeline("text-classification", model=tmp_path)("Ada Lovelace left .")[0]["score"] > 0.3


@pytest.mark.parametrize("separator", ["\n", " "])
def test_passages_and_their_augmentations_keep_every_mention(separator):
    sentences = generate_documents("ner", 400)
    document = join_documents(sentences, separator)
    passages = pack_passages([document], Aligner(build_tokenizer([])))
    parts = [part for passage in passages for part in passage]
    assert "".join(part.text for part in parts) == document.text
    assert [span for part in parts for span in get_mention_texts(part)] == get_mention_texts(
        document
    )
    assert max(len(part.words) for part in parts) <= 1.4 * PASSAGE_WORDS

    names = {(name.lower(), label) for name, label in get_mention_texts(document)}
    rates = AugmentationRates(0.5, 0.2, 0.2, 0.3, 0.2, 0.3, add_isolated_name=0)
    augmenter = Augmenter(sentences, rates)
    for seed, passage in enumerate(passages * 5):
        rows = augmenter(passage, Random(seed), document_context=True)
        spans = [span for row in rows for span in get_mention_texts(row)]
        expected_labels = [mention.label for part in passage for mention in part.mentions]
        assert [label for _, label in spans] == expected_labels
        assert {(" ".join(name.lower().split()), label) for name, label in spans} <= names


@pytest.mark.parametrize(
    ("weight", "temperature", "quota"), [(None, 1, 160), (None, 2, 40), (0.5, 2, 5)]
)
def test_tasks_are_sampled_by_weight_or_temperature(weight, temperature, quota):
    def build_stream(size, weight=None):
        passages = [[Document(index, "")] for index in range(size)]
        batch = {"labels": torch.zeros(1)}
        return TaskStream(passages, lambda passage, _: passage, lambda *_: batch, weight)

    streams = {"main": build_stream(10), "other": build_stream(160, weight)}
    mixture = Mixture(streams, "main", temperature, seed=0)
    examples = []
    for epoch in range(160 // quota):
        mixture.epoch.fill_(epoch)
        examples += [mixture[index] for index in range(len(mixture))]
    assert len(mixture) == 10 + quota
    other_ids = [example.rows[0].id for example in examples if example.task == "other"]
    assert sorted(other_ids) == list(range(160))


def test_matrix_updates_match_torch_muon():
    torch.manual_seed(0)
    layer = torch.nn.Linear(20, 30, bias=False)
    reference_layer = torch.nn.Linear(20, 30, bias=False)
    reference_layer.load_state_dict(layer.state_dict())
    initial_weight = layer.weight.detach().clone()
    options = {"lr": 0.01, "weight_decay": 0.5}
    optimizer = MuonAdamW(layer, **options)
    reference_optimizer = torch.optim.Muon(
        reference_layer.parameters(), adjust_lr_fn="match_rms_adamw", **options
    )
    for _ in range(3):
        layer.weight.grad = torch.randn(30, 20)
        reference_layer.weight.grad = layer.weight.grad.clone()
        optimizer.step()
        reference_optimizer.step()
    error = (layer.weight - reference_layer.weight).norm()
    assert error < 0.05 * (reference_layer.weight - initial_weight).norm()
