"""Uploads the files of a checkpoint to the Hub, and finds those that are unreadable."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from huggingface_hub import HfApi
from safetensors import SafetensorError, safe_open
from transformers.utils import SAFE_WEIGHTS_INDEX_NAME, SAFE_WEIGHTS_NAME
from transformers.utils.hub import create_and_tag_model_card

from ..compatibility import find_checkpoint_file


def create_repository(repo_id: str, private: bool | None, token: str | bool | None) -> str:
    """Create a model repository if it is missing, and return its full id.

    `create_repo` ignores `private` for an existing repository, so a public one is rejected here.
    """
    api = HfApi(token=token)
    repo_id = api.create_repo(repo_id, private=private, exist_ok=True).repo_id
    if private and not api.repo_info(repo_id).private:
        raise ValueError(
            f"private=True, but {repo_id} exists and is public; make it private, or pass another "
            "repo_id"
        )
    return repo_id


def upload_checkpoint(
    save_to: Callable[[Path], None],
    tags: list[str] | None,
    repo_id: str,
    private: bool | None = None,
    token: str | bool | None = None,
    commit_message: str | None = None,
    create_pr: bool = False,
    **_: object,
) -> None:
    """Upload, in one commit, exactly the files that `save_to` writes, and the model card.

    The arguments from `repo_id` on are those of `save_pretrained`.
    """
    repo_id = create_repository(repo_id, private, token)
    with TemporaryDirectory() as directory:
        save_to(Path(directory))
        create_and_tag_model_card(repo_id, tags, token=token).save(Path(directory, "README.md"))
        HfApi(token=token).upload_folder(
            repo_id=repo_id,
            folder_path=directory,
            commit_message=commit_message or "Upload model",
            create_pr=create_pr,
        )


def find_unreadable_weights(checkpoint: str | os.PathLike, options: Mapping[str, object]) -> Path:
    """Return the safetensors file of a checkpoint that fails to open, or else the checkpoint."""
    for file_name in (SAFE_WEIGHTS_NAME, SAFE_WEIGHTS_INDEX_NAME):
        if entry_path := find_checkpoint_file(checkpoint, file_name, **options):
            for path in sorted(Path(entry_path).parent.glob("*.safetensors")):
                try:
                    safe_open(path, "pt")
                except SafetensorError:
                    return path
    return Path(checkpoint)
