import json
import math
from random import Random

import pytest
import torch
from support import (
    DETERMINISTIC_SETTINGS,
    SMALL_SETTINGS,
    create_untrained_model,
    generate_documents,
)
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    PreTrainedTokenizerFast,
    TextIteratorStreamer,
    pipeline,
)

from fofe_hf import FOFEConfig, FOFEForCausalLM
from fofe_hf.heads import next_token
from fofe_hf.models import causal_lm
from fofe_hf.training import train
from fofe_hf.training.lm_tokenizer import train_tokenizer

VOCAB_SIZE = 50
SHAPES = {
    "default": ("lm", {"hidden_size": 32, "code_size": 16, "intermediate_size": 24}),
    "paper": ("paper-lm", {"head_hidden_sizes": [16, 16]}),
    "dual": ("paper-lm", {"history_alphas": [0.5, 0.9], "order": 3, "tie_word_embeddings": True}),
}
each_shape = pytest.mark.parametrize("shape", [*SHAPES, "spelled"])


def build_random_model(shape):
    torch.manual_seed(0)
    if shape == "spelled":  # A bidirectional encoder, shared with other tasks.
        model = create_untrained_model(
            FOFEForCausalLM, num_bigram_buckets=64, **DETERMINISTIC_SETTINGS
        )[0]
    else:
        preset, settings = SHAPES[shape]
        config = FOFEConfig.from_preset(
            preset, vocab_size=VOCAB_SIZE, **settings | DETERMINISTIC_SETTINGS
        )
        model = FOFEForCausalLM(config)
    with torch.no_grad():
        model.head.output.weight.normal_(std=1)
        model.head.output.bias[VOCAB_SIZE:] = -100
    return model.eval()


def sample_ids(*shape):
    return torch.randint(2, VOCAB_SIZE, shape, generator=torch.Generator().manual_seed(1))


def write_lines(path, count, seed=0, end="\n"):
    path.write_text(
        "".join(document.text + end for document in generate_documents("lm", count, seed)),
        newline="",
    )
    return path


@each_shape
def test_no_later_token_changes_an_earlier_logit(shape):
    model = build_random_model(shape)
    ids = sample_ids(2, 70)
    ids[:, 60] = model.fofe.embedding.lexicon.continues.nonzero()[0] if shape == "spelled" else 3
    logits = model(ids).logits
    for position in (1, 31, 32, 33, 60, 69):
        changed = ids.clone()
        changed[:, position:] = ids[:, :1]
        other = model(changed).logits
        torch.testing.assert_close(other[:, :position], logits[:, :position], atol=1e-4, rtol=0)
        assert not torch.allclose(other[:, position:], logits[:, position:], atol=1e-3)


def test_the_papers_network_equals_the_reference_loop():
    model = build_random_model("paper")
    [ids] = sample_ids(1, 40)
    embedding = model.fofe.embedding
    code = torch.zeros(100)
    rows = []
    for token in ids:
        previous = code
        code = 0.7 * code + embedding.GAIN * embedding.table.weight[token]
        rows.append(torch.cat([code, previous]))
    expected = model.head.output(model.head.network(torch.stack(rows)))
    torch.testing.assert_close(model(ids[None]).logits[0], expected, atol=1e-4, rtol=0)


@each_shape
@pytest.mark.parametrize("rows", [1, 2])
def test_padding_neither_adds_to_the_code_nor_decays_it(shape, rows):
    model = build_random_model(shape)
    ids = sample_ids(rows, 40)
    expected = model(ids, labels=ids)
    for before, after in [(7, 0), (0, 7)]:
        padded = torch.nn.functional.pad(ids, (before, after))
        output = model(padded, padded > 0, padded.masked_fill(padded == 0, -100))
        torch.testing.assert_close(output.loss, expected.loss)
        torch.testing.assert_close(output.logits[:, before : before + 40], expected.logits)


@each_shape
@pytest.mark.parametrize(
    "options", [{}, {"do_sample": True}, {"num_beams": 3}, {"num_beams": 2, "do_sample": True}]
)
def test_generation_with_the_cache_equals_that_without(shape, options):
    model = build_random_model(shape)
    ids = sample_ids(3, 6)
    ids[1, :4] = 0
    results = []
    for use_cache in (True, False):
        torch.manual_seed(0)
        settings = {"use_cache": use_cache, "max_new_tokens": 12, **options}
        results.append(model.generate(ids, attention_mask=(ids > 0).long(), **settings))
    assert torch.equal(*results)
    if not options:
        assert torch.equal(model.generate(ids[1:2, 4:], max_new_tokens=12)[0], results[0][1, 4:])


@pytest.mark.parametrize(("shape", "size"), [("default", 48), ("paper", 100)])
def test_the_cache_has_a_fixed_size_resumes_and_supports_prompt_lookup(shape, size):
    model = build_random_model(shape)
    ids = sample_ids(1, 5).repeat(1, 3)
    full = model.generate(ids, max_new_tokens=60, return_dict_in_generate=True)
    half = model.generate(ids, max_new_tokens=10, return_dict_in_generate=True)
    assert [run.cache.layers[0].recurrent_states[0].shape for run in (full, half)] == [
        (1, size)
    ] * 2
    resumed = model.generate(half.sequences, cache=half.cache, max_new_tokens=50)
    assisted = model.generate(ids, max_new_tokens=60, prompt_lookup_num_tokens=3)
    static = model.generate(ids, max_new_tokens=60, cache_implementation="static")
    assert resumed.tolist() == assisted.tolist() == static.tolist() == full.sequences.tolist()


@each_shape
def test_scores_are_exact_across_windows_and_parts(shape, monkeypatch):
    monkeypatch.setattr(causal_lm, "WINDOW_TOKENS", 150)
    monkeypatch.setattr(next_token, "MAX_LOGITS", 1)
    model = build_random_model(shape)
    [ids] = sample_ids(1, 400)
    losses = -model(ids[None]).logits[0, :-1].log_softmax(1)[range(399), ids[1:]]
    lengths = [400, 2, 151, 1, 152]
    expected = [losses[: length - 1].sum().item() for length in lengths]
    assert model.score([ids[:length].tolist() for length in lengths]) == pytest.approx(
        expected, rel=1e-5
    )

    weights = list(model.train().parameters())
    output = model(ids[None], labels=ids[None])
    assert output.logits is None
    actual, expected = (
        torch.autograd.grad(loss, weights, materialize_grads=True)
        for loss in (output.loss, losses.mean())
    )
    torch.testing.assert_close(actual, expected, atol=1e-5, rtol=1e-4)


def test_the_sampled_softmax_is_an_unbiased_estimate():
    model = build_random_model("paper")
    [targets] = sample_ids(1, 8)
    queries = 0.2 * torch.randn(8, 16)
    exact = model.head.compute_losses(queries, targets).exp()
    model.train().config.softmax_samples = 20
    estimates = torch.stack(
        [model.head.compute_losses(queries, targets).exp() for _ in range(1500)]
    )
    assert estimates.std(0).min() > 0
    torch.testing.assert_close(estimates.mean(0), exact, rtol=0.03, atol=0)

    model.config.softmax_samples = VOCAB_SIZE - 1
    queries.requires_grad_()
    [sampled] = torch.autograd.grad(model.head.compute_losses(queries, targets).sum(), queries)
    [full] = torch.autograd.grad(model.eval().head.compute_losses(queries, targets).sum(), queries)
    torch.testing.assert_close(sampled, full, atol=0.15, rtol=0)


def test_a_plain_config_gives_a_model_that_resizes_and_keeps_tied_weights(tmp_path):
    model = AutoModelForCausalLM.from_config(FOFEConfig(vocab_size=20, tie_word_embeddings=True))
    model.resize_token_embeddings(VOCAB_SIZE, mean_resizing=False)
    model.eval().save_pretrained(tmp_path)
    loaded = AutoModelForCausalLM.from_pretrained(tmp_path)
    ids = sample_ids(2, 1)
    assert loaded.head.output.weight is loaded.fofe.embedding.table.weight
    assert torch.equal(loaded(ids).logits, model(ids).logits)
    assert not torch.allclose(*loaded(ids).logits)


def test_the_default_tokenizer_is_lossless():
    tokenizer = train_tokenizer(
        [document.text for document in generate_documents("lm", 50)], None, None
    )
    text = "Oslo,  Bergen\r\n鲁迅 😀 [PAD] Ċ <unk>"
    ids = tokenizer(text).input_ids
    assert tokenizer.decode(ids) == "\n" + text
    assert tokenizer.pad_token_id not in ids


def test_the_pipeline_and_a_streamer_continue_the_text(trained):
    generate = pipeline("text-generation", model=trained("lm"), do_sample=False)
    prompts = ["it rained and", "some more words come"]
    texts = [result[0]["generated_text"] for result in generate(prompts, batch_size=2)]
    assert texts == ["it rained and it rained again .", "some more words come here ."]
    streamer = TextIteratorStreamer(generate.tokenizer, skip_prompt=True)
    generate(prompts[0], streamer=streamer)
    assert "".join(streamer) == " it rained again .\n"


def test_the_commands_score_running_text_and_each_line(trained, fofe, tmp_path):
    flags = ["--model", trained("lm")]
    files = [
        write_lines(tmp_path / f"{index}.txt", 20, 5, end)
        for index, end in enumerate(["\n", " \r\n\r\n"])
    ]
    clean, messy = (
        json.loads(fofe("evaluate", *flags, "--data", path, "--json")[1]) for path in files
    )
    assert clean == messy
    model, tokenizer = (
        auto_class.from_pretrained(flags[1]) for auto_class in (AutoModelForCausalLM, AutoTokenizer)
    )
    ids = tokenizer(files[0].read_text(), return_tensors="pt").input_ids
    assert clean["perplexity"] == pytest.approx(model(ids, labels=ids).loss.exp().item(), rel=1e-5)

    output = fofe(
        "predict", *flags, "They went to Oslo , Bergen .", "to . Oslo They", "", "--format", "jsonl"
    )
    fluent, shuffled, empty = map(json.loads, output[1].splitlines())
    assert 3 * fluent["perplexity"] < shuffled["perplexity"]
    assert fluent["log_likelihood"] == pytest.approx(
        -fluent["num_tokens"] * math.log(fluent["perplexity"])
    )
    assert empty["num_tokens"] == 1


def test_a_closed_vocabulary_counts_words_and_line_ends(fofe, tmp_path):
    data = tmp_path / "train.txt"
    test = tmp_path / "test.txt"
    random = Random(0)
    data.write_text("".join(f" {random.choice('ab')} <unk> c \n" for _ in range(300)))
    test.write_text("a <unk> c\nb z\n")
    flags = ["--tokenizer", "whitespace", "--preset", "paper", "--max_steps", 3]
    assert fofe("train", "lm", "--train", data, "--output", tmp_path / "lm", *flags)[0] == 0
    assert len(AutoTokenizer.from_pretrained(tmp_path / "lm")) == 6
    scores = json.loads(fofe("evaluate", "--model", tmp_path / "lm", "--data", test, "--json")[1])
    assert (scores["tokens"], scores["unknown_share"]) == (7, 2 / 7)


def test_a_stock_tokenizer_with_no_pad_or_end_token_trains(tmp_path):
    backend = Tokenizer(models.WordLevel({"?": 0, "|": 1, "left": 2, ".": 3}, "?"))
    backend.pre_tokenizer = pre_tokenizers.Whitespace()
    PreTrainedTokenizerFast(tokenizer_object=backend, sep_token="|").save_pretrained(tmp_path / "t")
    options = {"tokenizer": str(tmp_path / "t"), "settings": SMALL_SETTINGS, "max_steps": 20}
    result = train("lm", write_lines(tmp_path / "a.txt", 200), output=tmp_path / "lm", **options)
    assert result.scores["perplexity"] < 3
    assert AutoModelForCausalLM.from_pretrained(tmp_path / "lm").generation_config.eos_token_id == 1


def test_a_language_model_cannot_initialize_another_task(trained, fofe, tmp_path):
    data = write_lines(tmp_path / "a.txt", 30)
    flags = ["--train", data, "--init", trained("lm"), "--output", tmp_path / "out"]
    status, _, errors = fofe("train", "pretrain", *flags)
    assert (status, "token_table=True" in errors) == (1, True)
