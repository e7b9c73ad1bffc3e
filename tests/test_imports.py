"""Importing the package is cheap, and registers the models in any import order."""

import pytest
from support import run_python

HEAVY_MODULES = "{'torch', 'transformers', 'numba'}"


@pytest.mark.parametrize(
    "statement",
    [
        "import fofe_hf; fofe_hf.default_model()",
        "from fofe_hf.data import read_documents; import fofe_hf.kb",
    ],
)
def test_the_lower_layers_import_neither_torch_nor_transformers(statement):
    script = f"{statement}\nimport sys; print(sorted({HEAVY_MODULES} & sys.modules.keys()))"
    assert run_python("-c", script) == "[]\n"


@pytest.mark.parametrize(
    "imports",
    [
        "import fofe_hf; from transformers import pipeline",
        "from transformers import pipeline; import fofe_hf",
        "import fofe_hf.models.linking; from transformers import pipeline",
        "import fofe_hf; import peft; from transformers import pipeline",
    ],
)
def test_the_pipeline_is_registered_in_any_import_order(imports):
    script = f"""{imports}
import sys
ner = pipeline("ner", model=fofe_hf.default_model(), backend="torch")
print(ner("Ada Lovelace was born in London.")[0]["word"], fofe_hf.data.SpanCollator.__name__)
assert not [finder for finder in sys.meta_path if "fofe_hf.lazy" in repr(finder)]"""
    assert run_python("-c", script) == "Ada Lovelace SpanCollator\n"
