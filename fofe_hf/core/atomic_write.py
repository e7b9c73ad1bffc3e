"""Locks outputs against concurrent writers, and replaces files atomically."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .errors import InputError


def is_special_file(path: Path) -> bool:
    """Return whether `path` is a device or a pipe, which can be written but not replaced."""
    # /dev/stdout and /dev/fd/N may be links to a regular file that the shell has opened.
    is_descriptor = path.parent.as_posix() in ("/dev", "/dev/fd", "/proc/self/fd")
    return path.exists() and not path.is_dir() and (is_descriptor or not path.is_file())


@contextmanager
def lock_output(path: str | os.PathLike) -> Iterator[None]:
    """Hold an exclusive lock on an output file or directory, which need not exist yet.

    Parent directories are created. The lock is not reentrant, and the operating system releases
    it if the process is killed.

    Raises:
        InputError: if the lock is already held.
    """
    from filelock import FileLock, Timeout  # Exports carry this module, and only read.

    target = Path(path).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    # The lock file is outside a directory, so that it is neither listed nor uploaded with it.
    is_inside = target.is_dir() and not os.access(target.parent, os.W_OK)
    lock_path = (target if is_inside else target.parent) / f".{target.name}.lock"
    lock = FileLock(lock_path, timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(
            f"another command is writing {path}; wait for it to finish, or use another output"
        ) from None
    try:
        yield
    finally:
        with suppress(OSError):  # On Windows, `release` deletes the file instead.
            lock_path.unlink()
        lock.release()


def copy_permissions(source: Path, destination: Path, extra_mode: int = 0) -> None:
    """Give `destination` the group and mode of `source`, plus `extra_mode`, if `source` exists."""
    if not source.exists():
        return
    status = source.stat()
    mode = stat.S_IMODE(status.st_mode) | extra_mode
    if destination.stat().st_gid != status.st_gid:
        try:
            os.chown(destination, -1, status.st_gid)
        except OSError:  # The group's access must not pass to a different group.
            mode &= ~stat.S_IRWXG
    with suppress(PermissionError):  # FAT and some network file systems store no modes.
        destination.chmod(mode)


def get_temporary_path(target: Path) -> Path:
    """Return a fixed hidden path beside `target`, so that a killed run's file is later removed."""
    return target.with_name(f".partial.{target.name}")


def create_file_like(path: Path, template: Path) -> None:
    """Create `path` as an empty, writable file with the permissions of `template`, if it exists."""
    user_read_write = stat.S_IRUSR | stat.S_IWUSR
    path.unlink(missing_ok=True)
    path.touch(user_read_write if template.exists() else 0o666, exist_ok=False)
    copy_permissions(template, path, user_read_write)


def replace_file(source: Path, target: Path) -> None:
    """Rename `source` to `target`, keeping the permissions of `target`."""
    copy_permissions(target, source)
    source.replace(target)


@contextmanager
def write_atomically(path: str | os.PathLike) -> Iterator[Path]:
    """Lock `path`, and yield an empty temporary file that replaces it if the block succeeds.

    The temporary file has the suffix and the permissions of the target. A symbolic link is kept,
    and its target is replaced. A device or a pipe, such as /dev/stdout, is yielded unchanged.

    Raises:
        InputError: if `path` is a directory, or is locked.
    """
    if is_special_file(Path(path)):
        yield Path(path)
        return
    target = Path(path).resolve()
    if target.is_dir():
        raise InputError(f"{path} is a directory; the output must be a file")
    temporary_path = get_temporary_path(target)
    with lock_output(path):
        try:
            create_file_like(temporary_path, target)
            yield temporary_path
            replace_file(temporary_path, target)
        finally:
            temporary_path.unlink(missing_ok=True)
