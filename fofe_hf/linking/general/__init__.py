"""The general linker, which links any span model's mentions to any base without training."""
