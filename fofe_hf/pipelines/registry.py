"""The pipeline classes, by the names that model classes and checkpoints refer to them by."""

from transformers import Pipeline

from .classification import FOFEClassificationPipeline
from .linking import FOFELinkingPipeline
from .parsing import FOFEParsingPipeline
from .pronouns import FOFEPronounPipeline
from .relations import FOFERelationPipeline
from .spans import FOFESpanPipeline
from .tagging import FOFETaggingPipeline

PIPELINE_CLASSES: dict[str, type[Pipeline]] = {
    pipeline_class.__name__: pipeline_class
    for pipeline_class in (
        FOFEClassificationPipeline,
        FOFELinkingPipeline,
        FOFEParsingPipeline,
        FOFEPronounPipeline,
        FOFERelationPipeline,
        FOFESpanPipeline,
        FOFETaggingPipeline,
    )
}
