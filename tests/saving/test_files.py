"""What a save does to the files around it."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from statrs_py._base.saving.files import write_atomically


def test_a_read_only_file_is_refused(tmp_path):
    path = tmp_path / "model.npz"
    path.write_bytes(b"old")
    path.chmod(0o444)
    with pytest.raises(PermissionError, match="read-only"):
        write_atomically(path, lambda file: file.write(b"new"))
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (b"old", [path])


def test_the_next_save_removes_the_draft_of_a_killed_one(tmp_path):
    path = tmp_path / "model [1].npz"
    code = (
        "import os, sys; from statrs_py._base.saving.files import write_atomically;"
        "write_atomically(sys.argv[1], lambda file: os._exit(1))"
    )
    subprocess.run([sys.executable, "-c", code, path])
    write_atomically(tmp_path / "other", lambda file: None)
    assert len(list(tmp_path.glob(".*.part"))) == 1
    write_atomically(path, lambda file: None)
    assert set(tmp_path.iterdir()) == {path, tmp_path / "other"}


def test_saves_to_one_path_may_overlap(tmp_path):
    path = tmp_path / "model.npz"

    def save(number):
        write_atomically(path, lambda file: file.write(bytes([number]) * 10_000))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(save, range(24)))
    assert (len(set(path.read_bytes())), list(tmp_path.iterdir())) == (1, [path])
