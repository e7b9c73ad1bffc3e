"""Data collators, which convert documents to training batches."""
