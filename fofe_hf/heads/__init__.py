"""The task heads, which map word states to logits and losses."""
