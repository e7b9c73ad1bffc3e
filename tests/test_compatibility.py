"""Each private API of torch and transformers still does what fofe_hf.compatibility expects."""

import pytest
import torch
import transformers
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from fofe_hf import FOFEConfig, FOFEForSequenceClassification, FOFEModel, compatibility

TINY_CONFIG = {"vocab_size": 10, "hidden_size": 8}


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
def test_the_onednn_product_equals_the_default():
    layer = nn.Linear(5, 3).requires_grad_(False)
    inputs = torch.randn(4, 5)
    assert compatibility.HAS_ONEDNN_LINEAR
    actual = compatibility.compute_onednn_linear(inputs, layer.weight, layer.bias)
    torch.testing.assert_close(actual, layer(inputs))


def step_fused_optimizer(model):
    model(torch.ones(2)).sum().backward()
    torch.optim.AdamW(model.parameters(), fused=True).step()


@pytest.mark.parametrize(
    "change_weights",
    [
        step_fused_optimizer,
        lambda model: nn.init.zeros_(model[0].weight),
        lambda model: model.double(),
        lambda model: model[0].load_state_dict(nn.Linear(2, 2).state_dict(), assign=True),
        lambda model: model.add_module("0", nn.Linear(2, 2)),
    ],
)
def test_the_cache_key_changes_only_with_the_weights(change_weights):
    model = nn.Sequential(nn.Linear(2, 2))
    key = compatibility.get_weights_cache_key(model)
    step_fused_optimizer(nn.Linear(2, 2))
    assert compatibility.get_weights_cache_key(model) == key
    change_weights(model)
    assert compatibility.get_weights_cache_key(model) != key


def test_the_scaler_unscales_gradients_before_a_fused_step():
    weight = nn.Parameter(torch.ones(1))
    optimizer = torch.optim.AdamW([weight], fused=True)
    compatibility.disable_fused_unscaling(optimizer)
    gradients = []
    optimizer.register_step_pre_hook(lambda *_: gradients.append(weight.grad.item()))
    scaler = torch.amp.GradScaler("cpu")
    scaler.scale(weight.sum()).backward()
    scaler.step(optimizer)
    assert gradients == [1]


def test_distributed_training_ignores_the_buffers():
    model = FOFEModel(FOFEConfig(learn_alphas=False, **TINY_CONFIG))
    torch.distributed.init_process_group(
        "gloo", store=torch.distributed.HashStore(), rank=0, world_size=1
    )
    try:
        ignored_names = DistributedDataParallel(model).parameters_to_ignore
    finally:
        torch.distributed.destroy_process_group()
    assert ignored_names == {"layers.0.alpha_logits", "layers.1.alpha_logits"}


def test_a_missing_checkpoint_file_is_none(tmp_path):
    (tmp_path / "a.txt").touch()
    path = compatibility.find_checkpoint_file(tmp_path, "a.txt", dtype="float32")
    assert path == str(tmp_path / "a.txt")
    assert compatibility.find_checkpoint_file(tmp_path, "b.txt") is None


def test_the_trainer_is_limited_to_one_gpu(tmp_path):
    arguments = transformers.TrainingArguments(tmp_path)
    arguments._n_gpu = 4
    assert arguments.n_gpu == 4
    compatibility.limit_to_one_gpu(arguments)
    assert arguments.n_gpu == 1


def test_stock_pipelines_accept_the_models_without_an_error(monkeypatch):
    errors = []
    monkeypatch.setattr(transformers.pipelines.base.logger, "error", errors.append)
    model = FOFEForSequenceClassification(FOFEConfig(**TINY_CONFIG))
    transformers.TextClassificationPipeline(model=model)
    assert errors == []


def test_the_pipeline_class_is_replaced_and_loads_only_a_tokenizer(trained):
    predict = transformers.pipeline("ner", model=trained("ner"), threshold=0.3)
    assert isinstance(predict, compatibility.TokenizerOnlyMixin)
    flags = {name for name in vars(transformers.Pipeline) if name.startswith("_load_")}
    assert flags <= vars(compatibility.TokenizerOnlyMixin).keys()
    assert {"threshold": 0.3} in compatibility.get_default_parameters(predict)


def test_an_auto_class_builds_the_model_that_the_factory_selects():
    config = FOFEConfig(num_labels=3, **TINY_CONFIG)
    model = transformers.AutoModelForTokenClassification.from_config(config, dtype=torch.bfloat16)
    assert (type(model).__name__, model.dtype) == ("FOFEForTokenClassification", torch.bfloat16)
