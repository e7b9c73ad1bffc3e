"""Scripts for `evaluate.load`, which requires absolute imports, one per line."""
