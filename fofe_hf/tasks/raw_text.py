"""The hooks that the tasks on unlabelled text share."""

from collections.abc import Sequence

from ..configuration_fofe import FOFEConfig
from ..core.document import Document
from ..core.tokenization import Aligner
from ..data.tags import OUTSIDE
from .hooks import Settings, TrainingHooks
from .specification import LOSS


class RawTextHooks(TrainingHooks):
    """The hooks of a task without labels, whose best checkpoint has the lowest loss."""

    main_metric = LOSS
    min_epochs = 1

    def infer_config(
        self, documents: Sequence[Document], aligner: Aligner, initial_config: FOFEConfig | None
    ) -> Settings:
        return {"id2label": {0: OUTSIDE}}
