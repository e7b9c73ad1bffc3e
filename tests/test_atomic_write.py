"""Output locks and atomic replacement."""

import os
import stat
import subprocess
import sys

import pytest

from fofe_hf.core.atomic_write import lock_output, write_atomically
from fofe_hf.core.errors import InputError


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("is_directory", [False, True])
def test_a_locked_output_is_refused_under_any_name(tmp_path, is_directory):
    output = tmp_path / "output"
    link = tmp_path / "link"
    link.symlink_to(output)
    with lock_output(output):
        if is_directory:
            output.mkdir()
        for path in (output, link):
            with pytest.raises(InputError, match="another command is writing"), lock_output(path):
                pass
    with lock_output(link):
        pass
    assert not list(tmp_path.rglob(".*"))


def test_a_killed_writer_leaves_the_output_intact_and_unlocked(tmp_path):
    output = tmp_path / "output.txt"
    output.write_text("old")
    script = (
        "import sys; from fofe_hf.core.atomic_write import write_atomically\n"
        "with write_atomically(sys.argv[1]) as path:\n"
        "    path.write_text('incomplete'); print(flush=True); sys.stdin.read()"
    )
    command = [sys.executable, "-c", script, str(output)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        with pytest.raises(InputError, match="another command"), write_atomically(output):
            pass
        writer.kill()
    assert output.read_text() == "old"
    with write_atomically(output) as temporary_path:
        assert temporary_path.read_text() == ""
        temporary_path.write_text("new")
    assert output.read_text() == "new"
    assert list(tmp_path.iterdir()) == [output]


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o400])
def test_symbolic_links_and_modes_are_kept(tmp_path, mode):
    target = tmp_path / "target.txt"
    target.write_text("old")
    target.chmod(mode)
    link = tmp_path / "link.txt"
    link.symlink_to(target)
    with pytest.raises(KeyError), write_atomically(link) as temporary_path:
        temporary_path.write_text("incomplete")
        raise KeyError
    assert target.read_text() == "old"
    with write_atomically(link) as temporary_path:
        assert get_mode(temporary_path) == mode | 0o600
        temporary_path.write_text("new")
    assert link.is_symlink()
    assert (target.read_text(), get_mode(target)) == ("new", mode)
    assert sorted(tmp_path.iterdir()) == [link, target]


def test_a_pipe_is_not_replaced(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    with write_atomically(pipe) as path:
        assert path == pipe
    assert pipe.is_fifo()
