"""Prediction without torch: the predictors, the backends that they run on, and the word cache."""
