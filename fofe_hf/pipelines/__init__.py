"""Adapters from the predictors to `transformers.Pipeline`."""
