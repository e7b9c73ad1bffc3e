"""The transformers model class of each task other than span classification."""
