"""The result of a training run, and how it is saved and pushed."""

import logging
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from huggingface_hub import ModelCard
from transformers import PreTrainedTokenizerBase

from ..core.atomic_write import lock_output, replace_file
from ..linking.knowledge_base import KB_FILE, is_knowledge_base
from ..metrics.spans import Scores
from ..modeling_fofe import FOFEHeadModel
from ..models.linking import FOFEForEntityLinking
from .hub import HubTarget
from .output import CARD_FILE, TASKS_DIRECTORY, Manifest, compute_file_digest
from .previous_kb import back_up_kb, copy_added_entities
from .stale_files import find_stale_files

# The name is fixed, so that the next save removes what a killed process left.
STAGING_DIRECTORY = ".partial.model"


@dataclass
class TrainedModel:
    """A single-head model with its tokenizer, dev scores and card.

    Attributes:
        build_card: returns the card, given the location that its example loads from and a title.
        tasks: after a multi-task run, the models of the other tasks.
    """

    model: FOFEHeadModel
    tokenizer: PreTrainedTokenizerBase
    scores: Scores
    build_card: Callable[[str, str], ModelCard] = field(repr=False)
    tasks: Mapping[str, TrainedModel] = field(default_factory=dict)

    def save_pretrained(self, directory: str | Path, location: str | None = None) -> None:
        """Save the model, its tokenizer and its card, whose example loads from `location`.

        By default the example runs in the model's directory, so that the card reveals no path.
        """
        with lock_output(directory):
            self._replace_model(Path(directory), Path(directory), "save", location)

    def push_to_hub(
        self,
        repo_id: str,
        private: bool = True,
        token: str | None = None,
        revision: str | None = None,
    ) -> str:
        """Upload only the model, its tokenizer, card and any base, and return the repository's id.

        Raises:
            InputError: if the repository is public, unless `private` is False.
        """
        target = HubTarget(repo_id, private, token, revision)
        target = replace(target, repo_id=target.create_repo())
        with TemporaryDirectory() as directory:
            self._write_files(Path(directory), target.repo_id, Path(target.repo_id).name)
            target.upload_model(Path(directory))
        return target.repo_id

    def save_run_output(self, directory: Path, writer: str, target: HubTarget | None) -> None:
        """Save every task's model in the locked `directory`, and push this one to any `target`."""
        self._replace_model(directory, directory, writer)
        for name, other in self.tasks.items():
            other._replace_model(directory / TASKS_DIRECTORY / name, directory, writer)
        if not self.model.config.save_kb:  # An earlier run may have had other tasks.
            for path in list(directory.glob(f"{TASKS_DIRECTORY}/*/{KB_FILE}")):
                self._move_kb_out(path, directory)
        if target:
            repo_id = self.push_to_hub(
                target.repo_id, target.private, target.token, target.revision
            )
            logging.getLogger("fofe_hf").info("Pushed to %s", repo_id)

    def _write_files(self, directory: Path, location: str, title: str) -> None:
        self.model.save_pretrained(directory)
        self.tokenizer.save_pretrained(directory)
        self.build_card(location, title).save(directory / CARD_FILE)

    def _replace_model(
        self, directory: Path, output_directory: Path, writer: str, location: str | None = None
    ) -> None:
        """Write the model to a staging directory, then move its files into `directory`."""
        staging_directory = directory / STAGING_DIRECTORY
        shutil.rmtree(staging_directory, ignore_errors=True)
        staging_directory.mkdir(mode=0o700, parents=True)
        try:
            title = Path(location or directory).resolve().name
            self._write_files(staging_directory, location or ".", title)
            manifest = Manifest.from_directory(directory)
            has_kb = (staging_directory / KB_FILE).exists()
            is_kb_extended = has_kb and self._reconcile_kb(directory, output_directory, manifest)
            if not has_kb:
                manifest = Manifest(digests=manifest.digests)
            _move_staged_files(directory, replace(manifest, writer=writer))
        finally:
            shutil.rmtree(staging_directory)
        if is_kb_extended:
            self._linker.use_kb(directory / KB_FILE)
        elif not has_kb and (directory / KB_FILE).exists():
            self._move_kb_out(directory / KB_FILE, output_directory)

    @property
    def _linker(self) -> FOFEForEntityLinking:
        assert isinstance(self.model, FOFEForEntityLinking)
        return self.model

    def _is_current_kb(self, path: Path) -> bool:
        kb = getattr(self.model, "kb", None)
        return kb is not None and path.resolve() == kb.path.resolve()

    def _reconcile_kb(self, directory: Path, output_directory: Path, manifest: Manifest) -> bool:
        """Keep what only the existing base has, and return whether the staged base was extended."""
        old_path = directory / KB_FILE
        staged_path = directory / STAGING_DIRECTORY / KB_FILE
        if old_path.exists() and self._is_current_kb(old_path):
            staged_path.unlink()
            return False
        is_extended = False
        if old_path.exists():
            is_extended = is_knowledge_base(old_path) and copy_added_entities(
                old_path, staged_path, manifest.kb_entity_count
            )
            known_digests = (manifest.kb_digest, compute_file_digest(staged_path))
            if compute_file_digest(old_path) not in known_digests:
                back_up_kb(old_path, output_directory)
        manifest.kb_entity_count = len(self._linker.kb or ())
        manifest.kb_digest = compute_file_digest(staged_path)
        return is_extended

    def _move_kb_out(self, path: Path, output_directory: Path) -> None:
        backup_path = back_up_kb(path, output_directory)
        for trained in (self, *self.tasks.values()):
            if trained._is_current_kb(path):
                trained._linker.use_kb(backup_path)
        path.unlink()


def _move_staged_files(directory: Path, manifest: Manifest) -> None:
    """Replace the model in `directory` by the staged one, keeping the permissions of each file."""
    # The card is moved last, as it marks an ensemble's member as finished.
    paths = sorted(
        (directory / STAGING_DIRECTORY).iterdir(), key=lambda path: path.name == CARD_FILE
    )
    stale_names = find_stale_files(
        old_names=[path.name for path in directory.iterdir() if path.is_file()],
        new_names=[path.name for path in paths],
        read_old_file=lambda name: (directory / name).read_bytes(),
    )
    # Until all files are moved, an interrupted run must be able to replace either version.
    manifest.digests = list(dict.fromkeys([*manifest.digests, *map(compute_file_digest, paths)]))
    manifest.save_to(directory)
    for name in stale_names:
        (directory / name).unlink()
    for path in paths:
        replace_file(path, directory / path.name)
