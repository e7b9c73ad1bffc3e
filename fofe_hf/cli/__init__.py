"""The `fofe` command line: thin wrappers over the Python API.

Each command module has `add_arguments` and `run`. So that `--help` starts quickly, these modules
import the rest of the package only inside their functions.
"""

import os
import sys
from collections.abc import Sequence

from .. import __version__
from . import distill, embed, ensemble, evaluate, export, kb, predict, train
from .console import configure_console, format_error
from .options import Parser

COMMANDS = {
    "train": train,
    "predict": predict,
    "evaluate": evaluate,
    "embed": embed,
    "distill": distill,
    "ensemble": ensemble,
    "kb": kb,
    "export": export,
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    parser = Parser(prog="fofe", description="Train and run FOFE networks.")
    parser.add_argument("--version", action="version", version=f"fofe-hf {__version__}")
    subparsers = parser.add_subparsers(dest="command", required=True)
    for name, module in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(subparser)
    options, unknown_flags = parser.parse_known_args(arguments)
    if "trainer_flags" in options:
        options.trainer_flags = unknown_flags
    elif unknown_flags:
        parser.error(f"unrecognized arguments: {' '.join(unknown_flags)}")

    logger = configure_console()
    try:
        COMMANDS[options.command].run(options)
        sys.stdout.flush()
    except BrokenPipeError:  # The consumer, such as `head`, has exited.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        if os.environ.get("FOFE_TRACEBACK"):
            raise
        logger.error("fofe: %s", format_error(error))
        return 1
    return 0
