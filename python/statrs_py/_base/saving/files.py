"""Replacing a file so that it is always whole: a hidden draft is written, and then renamed."""

import contextlib
import errno
import hashlib
import os
import shutil
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO


def write_atomically(path: str | os.PathLike[str], write: Callable[[BinaryIO], None]) -> None:
    """Has ``write`` fill the file, and removes the drafts that killed processes left for it."""
    target = _check_target(path)
    # A digest, since the name itself may be as long as a name can be.
    prefix = f".{hashlib.sha256(os.fsencode(target.name)).hexdigest()[:16]}"
    earlier_drafts = list(target.parent.glob(f"{prefix}.*.part"))
    # One of those may belong to a save that is still running, which then starts again. They are
    # removed only after a success, so that two saves cannot undo each other for ever.
    while not _replace(target, target.with_name(f"{prefix}.{uuid.uuid4().hex}.part"), write):
        pass
    for draft in earlier_drafts:
        with contextlib.suppress(OSError):
            draft.unlink()


def _check_target(path: str | os.PathLike[str]) -> Path:
    # Through any link, so that the link stays one.
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"there is no folder {str(target.parent)!r} to save in")
    if not target.exists():
        return target
    if not target.is_file():
        raise ValueError(f"path must be a file, but {os.fspath(path)!r} is a folder or a device")
    # A rename ignores the file's own permissions, and so does `access` for the superuser.
    if not (os.access(target, os.W_OK) and target.stat().st_mode & 0o222):
        raise PermissionError(errno.EACCES, "the file is read-only", os.fspath(path))
    return target


def _replace(target: Path, draft: Path, write: Callable[[BinaryIO], None]) -> bool:
    """False if the draft was removed before it was done."""
    file = draft.open("xb")
    try:
        with file:
            if target.exists():
                shutil.copymode(target, draft)
            write(file)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except FileNotFoundError:
        if draft.exists():
            raise
        return False
    finally:
        draft.unlink(missing_ok=True)
    return True
