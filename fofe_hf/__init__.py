"""FOFE networks for the Hugging Face ecosystem.

Importing this package imports neither torch nor transformers. The Auto classes and the pipelines
are registered as soon as transformers is imported, before or after this package.
"""

from typing import TYPE_CHECKING

from .bundled import default_model
from .lazy_import import create_lazy_getattr, register_on_transformers_import

if TYPE_CHECKING:
    from .configuration_fofe import FOFEConfig
    from .modeling_fofe import FOFEForTokenSpanClassification, FOFEModel
    from .models.causal_lm import FOFEForCausalLM
    from .models.classification import FOFEForSequenceClassification, FOFEForTokenClassification
    from .models.linking import FOFEForEntityLinking
    from .models.multitask import FOFEForMultiTask
    from .models.parsing import FOFEForDependencyParsing
    from .models.pretraining import FOFEForPreTraining
    from .models.pronouns import FOFEForPronounResolution
    from .models.relations import FOFEForRelationExtraction
    from .ops.fofe import fofe_decode, fofe_encode
    from .pipelines.linking import FOFELinkingPipeline
    from .pipelines.spans import FOFESpanPipeline
    from .runtime.entity_tagger import EntityTagger

__version__ = "0.2.0"
__all__ = [
    "EntityTagger",
    "FOFEConfig",
    "FOFEForCausalLM",
    "FOFEForDependencyParsing",
    "FOFEForEntityLinking",
    "FOFEForMultiTask",
    "FOFEForPreTraining",
    "FOFEForPronounResolution",
    "FOFEForRelationExtraction",
    "FOFEForSequenceClassification",
    "FOFEForTokenClassification",
    "FOFEForTokenSpanClassification",
    "FOFELinkingPipeline",
    "FOFEModel",
    "FOFESpanPipeline",
    "default_model",
    "fofe_decode",
    "fofe_encode",
]

__getattr__ = create_lazy_getattr(
    __name__,
    {
        "modeling_fofe": [name for name in __all__ if name.startswith("FOFE")],
        "runtime.entity_tagger": ["EntityTagger"],
        "ops.fofe": ["fofe_decode", "fofe_encode"],
    },
)
register_on_transformers_import()
