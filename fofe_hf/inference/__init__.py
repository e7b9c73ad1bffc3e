"""The torch backend of the predictors."""
