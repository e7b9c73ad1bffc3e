"""The predictors, which annotate documents of any length on any backend."""
