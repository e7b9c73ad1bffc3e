"""The head that trains the encoder on unlabelled text."""

from torch import Tensor, nn
from torch.nn import functional
from transformers.modeling_outputs import MaskedLMOutput

from ..configuration_fofe import FOFEConfig
from ..core.constants import IGNORE_INDEX
from ..layers.dense import Scorer, build_feed_forward
from ..layers.word_embedding import InputEmbedding
from ..ops.packing import PackedWords, normalize_loss


class PretrainingHead(nn.Module):
    """Predicts `config.target_size` values for each word: class logits, or a teacher's state."""

    def __init__(self, config: FOFEConfig) -> None:
        super().__init__()
        self.config = config
        sizes = [config.hidden_size, *config.head_hidden_sizes]
        self.predictor = build_feed_forward(sizes, 0, Scorer(sizes[-1], [0.0] * config.target_size))

    def forward(
        self,
        states: Tensor,
        words: PackedWords,
        embedding: InputEmbedding,
        labels: Tensor | None = None,
        targets: Tensor | None = None,
        num_items_in_batch: Tensor | int | None = None,
    ) -> MaskedLMOutput:
        if labels is None:
            return MaskedLMOutput(logits=words.to_tokens(self.predictor(states).float()))
        token_labels = labels[words.valid_mask]
        label_mask = token_labels != IGNORE_INDEX
        outputs = self.predictor(states[words.token_word_indices[label_mask]]).float()
        if targets is None:
            total = functional.cross_entropy(outputs, token_labels[label_mask], reduction="sum")
        else:
            total = (outputs - targets).square().mean(1).sum()
        return MaskedLMOutput(loss=normalize_loss(total, labels, num_items_in_batch))
