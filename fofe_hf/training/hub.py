"""Prepares a Hub repository for a model, and uploads the model to it."""

import logging
from dataclasses import dataclass, field
from pathlib import Path

from huggingface_hub import HfApi

from ..core.errors import InputError
from ..core.launcher import is_main_process
from ..linking.knowledge_base import KB_FILE
from .recipe import Recipe
from .stale_files import find_stale_files


@dataclass(frozen=True)
class HubTarget:
    """A repository and branch to push to. With `private`, a public repository is an error."""

    repo_id: str
    private: bool = True
    token: str | None = field(default=None, repr=False)
    revision: str | None = None

    def create_repo(self) -> str:
        """Create the repository and the branch if they are missing, and return the full id."""
        api = HfApi(token=self.token)
        repo_id = api.create_repo(self.repo_id, private=self.private, exist_ok=True).repo_id
        # `create_repo` ignores `private` for an existing repository.
        if self.private and api.model_info(repo_id).private is False:
            raise InputError(
                f"the repository {repo_id} is public; make it private or choose another, or pass "
                "--hub_private_repo false (private=False in push_to_hub) to publish the model"
            )
        if self.revision and not self.revision.startswith("refs/pr/"):
            api.create_branch(repo_id, branch=self.revision, exist_ok=True)
        return repo_id

    def upload_model(self, directory: Path) -> None:
        """Upload `directory`, and delete the files that only the previous model had."""
        api = HfApi(token=self.token)

        def download_file(name: str) -> Path:
            return Path(api.hf_hub_download(self.repo_id, name, revision=self.revision))

        old_names = api.list_repo_files(self.repo_id, revision=self.revision)
        new_names = [path.name for path in directory.iterdir()]
        stale_names = find_stale_files(
            old_names, new_names, lambda name: download_file(name).read_bytes()
        )
        if KB_FILE in old_names and KB_FILE not in new_names:
            stale_names.add(KB_FILE)
            logging.getLogger("fofe_hf").warning(
                "Deleting the earlier knowledge base from %s; a copy is at %s. Earlier commits "
                "and other branches still hold it; see HfApi.super_squash_history",
                self.repo_id,
                download_file(KB_FILE),
            )
        api.upload_folder(
            repo_id=self.repo_id,
            folder_path=directory,
            revision=self.revision,
            delete_patterns=sorted(stale_names) or None,
        )


def prepare_hub_target(recipe: Recipe) -> HubTarget | None:
    """Return the target of `push_to_hub`, created now so that errors are raised before training."""
    arguments = recipe.arguments
    if not (arguments.get("push_to_hub") and is_main_process()):
        return None
    target = HubTarget(
        repo_id=arguments.get("hub_model_id") or Path(recipe.output).resolve().name,
        private=arguments.get("hub_private_repo") is not False,
        token=arguments.get("hub_token"),
        revision=arguments.get("hub_revision"),
    )
    target.create_repo()
    return target
