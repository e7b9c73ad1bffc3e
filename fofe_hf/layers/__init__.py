"""The torch modules of the encoder."""
