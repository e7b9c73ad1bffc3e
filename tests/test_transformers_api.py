"""The conventions of transformers and PEFT that programs expect of any model."""

import shutil

import pytest
import torch
import transformers
from heads import HEADS, PLAIN_STEP, TEXT
from peft import LoraConfig, PeftModel, get_peft_model
from support import (
    DETERMINISTIC_SETTINGS,
    SMALL_SETTINGS,
    assert_same_weights,
    create_untrained_model,
    generate_documents,
)
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, trainers
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM, PreTrainedTokenizerFast

from fofe_hf import FOFEConfig, FOFEForSequenceClassification, FOFEForTokenClassification, FOFEModel
from fofe_hf.layers import blocks
from fofe_hf.models import causal_lm

each_head = pytest.mark.parametrize("head", HEADS, ids=lambda head: head.task)
HEADS_BY_TASK = {head.task: head for head in HEADS}
LABEL_FIELDS = ("id2label", "relation_labels", "tag_labels")


@pytest.fixture(scope="module")
def wordpiece_tokenizer():
    backend = Tokenizer(models.WordPiece(unk_token="[UNK]"))
    backend.normalizer = normalizers.BertNormalizer(lowercase=False)
    backend.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    texts = [
        document.text for task in ("ner", "pronoun") for document in generate_documents(task, 100)
    ]
    trainer = trainers.WordPieceTrainer(special_tokens=["[PAD]", "[UNK]"], show_progress=False)
    backend.train_from_iterator(texts, trainer)
    return PreTrainedTokenizerFast(tokenizer_object=backend, pad_token="[PAD]", unk_token="[UNK]")


@each_head
def test_a_model_from_a_config_learns_with_a_stock_tokenizer(
    head, trained, wordpiece_tokenizer, tmp_path
):
    reference, _ = head.load(trained(head.task))
    settings = SMALL_SETTINGS | {name: getattr(reference.config, name) for name in LABEL_FIELDS}
    if head.task in ("tag", "pronoun", "parse"):
        settings["architectures"] = reference.config.architectures
    config = FOFEConfig(vocab_size=len(wordpiece_tokenizer), **settings)
    model = getattr(transformers, head.auto_class).from_config(config)
    assert type(model) is head.model_class
    if head.task == "link":
        model.use_kb(reference.kb)
    arguments = {"max_steps": 120, "learning_rate": 0.01, "save_strategy": "no"}
    trainer = head.stock_trainer(model, wordpiece_tokenizer, tmp_path, 24, **arguments)
    trainer.train()
    assert trainer.evaluate()[f"eval_{head.metric}"] > head.min_score
    trainer.save_model()
    assert_same_weights(head.load(tmp_path)[0], model)
    assert head.run_pipeline(tmp_path)


def test_the_default_vocabulary_fits_stock_tokenizers_and_larger_ids_are_named():
    model = transformers.AutoModelForTokenClassification.from_config(
        FOFEConfig(num_labels=2, **SMALL_SETTINGS)
    )
    assert model(torch.tensor([[101, 50_264]])).logits.shape == (1, 2, 2)
    with pytest.raises(ValueError, match=r"contains 250000.*vocab_size=len\(tokenizer\)"):
        model(torch.tensor([[250_000]]))


def test_a_config_with_spellings_but_no_weights_is_rejected(trained):
    model = AutoModel.from_config(AutoConfig.from_pretrained(trained("ner")))
    with pytest.raises(ValueError, match="num_characters=0"):
        model(torch.tensor([[2, 3]]))


@pytest.mark.parametrize("source", ["checkpoint", "config"])
def test_the_calls_of_run_clm_train_a_language_model(source, trained, tmp_path):
    tokenizer = transformers.AutoTokenizer.from_pretrained(trained("lm"))
    config = AutoConfig.from_pretrained(trained("lm"))
    if source == "checkpoint":
        model = AutoModelForCausalLM.from_pretrained(trained("lm"), config=config, from_tf=False)
    else:
        model = AutoModelForCausalLM.from_config(config)
    assert model.get_input_embeddings().weight.shape[0] == len(tokenizer)
    ids = tokenizer("\n".join(document.text for document in generate_documents("lm", 60))).input_ids
    rows = torch.tensor(ids).unfold(0, 32, 32).tolist()
    dataset = [{"input_ids": row, "attention_mask": [1] * 32, "labels": row} for row in rows]
    arguments = transformers.TrainingArguments(
        tmp_path, learning_rate=5e-3, max_steps=40, use_cpu=True, save_strategy="no"
    )
    trainer = transformers.Trainer(model, arguments, transformers.default_data_collator, dataset)
    trainer.train()
    output = trainer.predict(dataset)
    assert output.predictions.shape == (len(rows), 32, len(tokenizer))
    assert output.metrics["test_loss"] < 2


def test_a_bidirectional_checkpoint_is_rejected_as_a_language_model(trained):
    with pytest.raises(ValueError, match=r"^[^\n]*cannot be a causal language model[^\n]*$"):
        AutoModelForCausalLM.from_pretrained(trained("ner"))


@pytest.mark.parametrize(("learning_rate", "warning_count"), [(5e-5, 1), (3e-3, 0)])
def test_a_low_learning_rate_gives_one_warning(
    learning_rate, warning_count, trained, tmp_path, caplog
):
    head = HEADS_BY_TASK["classify"]
    arguments = {"learning_rate": learning_rate, "max_steps": 4, "warmup_steps": 2}
    head.stock_trainer(*head.load(trained("classify")), tmp_path, **arguments).train()
    assert caplog.text.count("far too low") == warning_count


def test_spelled_embeddings_are_readable_and_cannot_be_resized():
    model, tokenizer = create_untrained_model(FOFEForTokenClassification)
    ids = tokenizer("Ada left Oslo", return_tensors="pt").input_ids
    embeddings = model.resize_token_embeddings(len(tokenizer))
    expected = model(ids, output_hidden_states=True).hidden_states[0]
    torch.testing.assert_close(model.get_input_embeddings()(ids), expected)
    torch.testing.assert_close(embeddings.weight[ids], expected)
    with pytest.raises(ValueError, match="spellings"):
        model.resize_token_embeddings(len(tokenizer) + 1)


def test_a_token_table_is_resized(tmp_path):
    model = FOFEForSequenceClassification(FOFEConfig(vocab_size=10, **SMALL_SETTINGS)).eval()
    expected = model(torch.tensor([[3, 9]])).logits
    model.resize_token_embeddings(12, mean_resizing=False)
    model.save_pretrained(tmp_path)
    loaded = FOFEForSequenceClassification.from_pretrained(tmp_path)
    assert torch.equal(loaded(torch.tensor([[3, 9]])).logits, expected)
    assert loaded(torch.tensor([[11]])).logits.isfinite().all()


@each_head
def test_output_options(head, trained):
    model, tokenizer = head.load(trained(head.task))
    inputs = head.encode(tokenizer, TEXT)
    assert model(**inputs).hidden_states is None
    output = model(**inputs, output_hidden_states=True)
    assert [states.shape for states in output.hidden_states] == [
        (*inputs["input_ids"].shape, 48)
    ] * 3
    assert torch.equal(output.hidden_states[-1], model.fofe(inputs["input_ids"]).last_hidden_state)
    as_tuple = model(**inputs, return_dict=False)
    assert isinstance(as_tuple, tuple)
    assert torch.equal(as_tuple[0], output.logits)
    with pytest.raises(ValueError, match="no attention"):
        model(**inputs, output_attentions=True)


@pytest.mark.parametrize("task", ["ner", "lm"])
@pytest.mark.parametrize("option", ["gradient_checkpointing", "torch_compile"])
def test_trainer_options_leave_the_gradients_unchanged(option, task, trained, tmp_path):
    head = HEADS_BY_TASK[task]
    models = []
    call_counts = []
    for is_enabled in (False, True):
        model, tokenizer = head.load(trained(task))
        calls = []
        model.fofe.layers[0].norm.register_forward_hook(lambda *_, calls=calls: calls.append(1))
        head.stock_trainer(model, tokenizer, tmp_path, **PLAIN_STEP, **{option: is_enabled}).train()
        models.append(model)
        call_counts.append(len(calls))
    assert_same_weights(*models, atol=1e-6, rtol=1e-5)
    assert call_counts == [1, 2 if option == "gradient_checkpointing" else 1]


def test_reentrant_checkpointing_trains_layers_above_a_frozen_embedding():
    model, tokenizer = create_untrained_model(FOFEModel)
    model.embedding.requires_grad_(False)
    model.activation_checkpointing_enable({"use_reentrant": True})
    model.train()(**tokenizer(TEXT, return_tensors="pt"))[0][..., 0].sum().backward()
    assert model.layers[0].gates.weight.grad.any()


@pytest.mark.parametrize(
    ("task", "task_type"),
    [("ner", "TOKEN_CLS"), ("tag", "TOKEN_CLS"), ("classify", "SEQ_CLS"), ("lm", "CAUSAL_LM")],
)
def test_lora_trains_saves_and_merges(task, task_type, trained, tmp_path):
    head = HEADS_BY_TASK[task]
    base, tokenizer = head.load(trained(task), **DETERMINISTIC_SETTINGS)
    inputs = tokenizer(TEXT, return_tensors="pt")
    before = base.fofe(**inputs)[0]
    config = LoraConfig(
        task_type=task_type, target_modules="all-linear", modules_to_save=["classifier"]
    )
    model = get_peft_model(base, config)
    head.stock_trainer(model, tokenizer, tmp_path, max_steps=3, learning_rate=0.01).train()
    assert base.fofe.layers[0].values.lora_B["default"].weight.any()
    expected = model.eval()(**inputs).logits
    assert not torch.allclose(base.fofe(**inputs)[0], before)

    model.save_pretrained(tmp_path / "adapter")
    loaded = PeftModel.from_pretrained(head.load(trained(task))[0], tmp_path / "adapter")
    torch.testing.assert_close(loaded(**inputs).logits, expected)
    merged = loaded.merge_and_unload()
    torch.testing.assert_close(merged(**inputs).logits, expected, atol=1e-3, rtol=0)


def test_a_lora_adapter_on_a_new_tagger_holds_the_whole_head(trained, tmp_path):
    def load_tagger():
        auto_class = transformers.AutoModelForTokenClassification
        return auto_class.from_pretrained(trained("ner"), num_labels=3)

    config = LoraConfig(task_type="TOKEN_CLS", target_modules=["gates"])
    model = get_peft_model(load_tagger(), config).eval()
    model.save_pretrained(tmp_path)
    ids = torch.tensor([[2, 3, 4]])
    loaded = PeftModel.from_pretrained(load_tagger(), tmp_path)
    assert torch.equal(loaded(input_ids=ids).logits, model(input_ids=ids).logits)


def test_save_pretrained_pushes_the_knowledge_base_and_the_code(trained, tmp_path, hub):
    directory = shutil.copytree(trained("link"), tmp_path / "linker")
    (directory / "private.txt").write_text("not for sharing")
    model, _ = HEADS_BY_TASK["link"].load(directory)
    model.save_pretrained(directory, push_to_hub=True, repo_id="saved-linker", private=True)
    repo = hub.repos["tester/saved-linker"]
    assert repo.private
    assert {"knowledge_base.sqlite", "modeling_fofe.py", "heads_link.py"} < repo.files.keys()
    assert "private.txt" not in repo.files
    loaded = type(model).from_pretrained("tester/saved-linker")
    assert len(loaded.kb) == len(model.kb)
    assert_same_weights(loaded, model)


def test_a_private_push_to_a_public_repository_is_rejected(tmp_path, hub):
    model = FOFEModel(FOFEConfig(vocab_size=10, **SMALL_SETTINGS))
    model.push_to_hub("public-encoder")
    hub.repos["tester/public-encoder"].files.clear()
    with pytest.raises(ValueError, match="is public"):
        model.save_pretrained(tmp_path, push_to_hub=True, repo_id="public-encoder", private=True)
    with pytest.raises(ValueError, match="is public"):
        model.push_to_hub("public-encoder", private=True)
    assert not hub.repos["tester/public-encoder"].files


@pytest.mark.parametrize("size", [0, 100, -100])
@pytest.mark.parametrize("max_shard_size", ["1GB", "40KB"])
def test_the_error_for_truncated_weights_names_the_file(size, max_shard_size, tmp_path):
    FOFEModel(FOFEConfig(vocab_size=10, **SMALL_SETTINGS)).save_pretrained(
        tmp_path, max_shard_size=max_shard_size
    )
    path = max(tmp_path.glob("*.safetensors"))
    path.write_bytes(path.read_bytes()[:size])
    with pytest.raises(OSError, match=rf"{path.name}: the file is truncated"):
        AutoModel.from_pretrained(tmp_path)


@each_head
def test_long_rows_are_encoded_in_blocks_with_the_same_results(head, trained, monkeypatch):
    model, tokenizer = head.load(trained(head.task))
    long_text = " ".join(document.text for document in generate_documents("ner", 400))
    inputs = head.encode(tokenizer, [TEXT, long_text, long_text[:3000]], padding=True)
    options = {"logits_to_keep": 2} if head.task == "lm" else {}
    with torch.no_grad():
        expected = model(**inputs, **options)
        monkeypatch.setattr("fofe_hf.modeling_fofe.MAX_UNBLOCKED_WORDS", 500)
        monkeypatch.setattr(blocks, "BLOCK_WORDS", 500)
        monkeypatch.setattr(causal_lm, "WINDOW_TOKENS", 400)
        sizes = []
        model.fofe.layers[0].register_forward_hook(lambda _, __, output: sizes.append(len(output)))
        actual = model(**inputs, **options)
    assert max(sizes) <= 500 + 2 * blocks.MARGIN_WORDS
    assert type(actual) is type(expected)
    torch.testing.assert_close(dict(actual), dict(expected), atol=1e-3, rtol=1e-3)


def test_blocks_give_the_same_gradients(monkeypatch):
    model, tokenizer = create_untrained_model(
        FOFEForSequenceClassification, num_hidden_layers=3, num_bigram_buckets=64
    )
    inputs = tokenizer(f"{TEXT} it rained. " * 80, return_tensors="pt")
    weights = list(model.parameters())
    expected = torch.autograd.grad(model(**inputs).logits[0, 0], weights)
    monkeypatch.setattr("fofe_hf.modeling_fofe.MAX_UNBLOCKED_WORDS", 500)
    monkeypatch.setattr(blocks, "BLOCK_WORDS", 500)
    actual = torch.autograd.grad(model(**inputs).logits[0, 0], weights)
    torch.testing.assert_close(actual, expected, atol=1e-3, rtol=1e-3)
