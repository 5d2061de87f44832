"""The container: an uncompressed zip of a JSON header and ``.npy`` arrays, with a digest."""

import hashlib
import json
import math
import os
import zipfile
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy

from statrs_py._base.saving.files import write_atomically
from statrs_py._base.state import FORMAT_VERSION, check_version
from statrs_py._statrs import __version__
from statrs_py._types import Array

_FORMAT = "statrs_py"
_HEADER = "header.json"

# Anything that grows with the data is in arrays, so real headers are a few kilobytes.
_LARGEST_HEADER = 32 << 20

# Booleans, numbers, fixed-width text and times: nothing that holds a pointer.
PLAIN_KINDS = "biufSUmM"


def write_archive(path: str | os.PathLike[str], tree: Any, arrays: list[Array]) -> None:
    header = {
        "format": _FORMAT,
        "format_version": FORMAT_VERSION,
        "written_by": __version__,
        "model": tree,
    }
    text = json.dumps(header | {"sha256": _digest(header, arrays)}, allow_nan=False)
    if len(text) > _LARGEST_HEADER:
        raise ValueError(f"the model's header would exceed {_LARGEST_HEADER >> 20} MB; use pickle")

    def write(file: BinaryIO) -> None:
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr(zipfile.ZipInfo(_HEADER), text)
            for index, array in enumerate(arrays):
                with archive.open(f"{index}.npy", "w", force_zip64=True) as member:
                    npy.write_array(member, array, version=(1, 0), allow_pickle=False)

    write_atomically(path, write)


def read_archive(file: BinaryIO) -> tuple[int, Any, list[Array]]:
    """The format version, the model's tree and its arrays, which are no larger than the file."""
    if not zipfile.is_zipfile(file):
        raise ValueError("it is truncated, or was not written by statrs_py.save")
    with zipfile.ZipFile(file) as archive:
        members = archive.infolist()
        if _HEADER not in archive.namelist():
            raise ValueError(f"it has no {_HEADER}, so it was not written by statrs_py.save")
        if any(member.compress_type != zipfile.ZIP_STORED for member in members):
            raise ValueError("it has been altered: its members are compressed")
        if sum(member.file_size for member in members) > os.fstat(file.fileno()).st_size:
            raise ValueError("it claims to hold more bytes than it has")
        if archive.getinfo(_HEADER).file_size > _LARGEST_HEADER:
            raise ValueError(f"its header is larger than {_LARGEST_HEADER >> 20} MB")
        header = json.loads(archive.read(_HEADER))
        if not isinstance(header, dict) or header.get("format") != _FORMAT:
            raise ValueError("it was not written by statrs_py.save")
        version = check_version(header.get("format_version"))
        arrays = [_read_array(archive, f"{index}.npy") for index in range(len(members) - 1)]
    if header.pop("sha256", None) != _digest(header, arrays):
        raise ValueError("it has been altered: its contents do not match its digest")
    return version, header["model"], arrays


def _read_array(archive: zipfile.ZipFile, name: str) -> Array:
    with archive.open(name) as member:
        if npy.read_magic(member) != (1, 0):
            raise ValueError(f"{name} is not in version 1.0 of NumPy's format")
        shape, _, dtype = npy.read_array_header_1_0(member)
        if dtype.kind not in PLAIN_KINDS or dtype.itemsize == 0:
            raise ValueError(f"{name} has dtype {dtype}, which a saved model never holds")
        if math.prod(shape) * dtype.itemsize != archive.getinfo(name).file_size - member.tell():
            raise ValueError(f"{name} claims the shape {shape}, which is not the size that it has")
        member.seek(0)
        return npy.read_array(member, allow_pickle=False)


def _digest(header: dict[str, Any], arrays: list[Array]) -> str:
    layouts = [[array.dtype.str, array.shape] for array in arrays]
    digest = hashlib.sha256(json.dumps([header, layouts], sort_keys=True).encode())
    for array in arrays:
        digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return digest.hexdigest()
