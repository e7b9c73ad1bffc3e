"""`python -m fofe_hf`, which is how `torchrun` and `accelerate launch` run the command."""

from .cli import main

if __name__ == "__main__":
    raise SystemExit(main())
