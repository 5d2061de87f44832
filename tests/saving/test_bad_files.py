import contextlib
import io
import json
import os
import pickle
import zipfile

import numpy as np
import pytest

import statrs_py
from statrs_py._base.saving.archive import read_archive, write_archive
from statrs_py.neighbors import KNeighborsClassifier
from statrs_py.svm import SVC
from tests import models
from tests.models import X, Y, answers


@pytest.fixture
def path(tmp_path):
    statrs_py.save(SVC().fit(X, Y), tmp_path / "model.npz")
    return tmp_path / "model.npz"


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def repack(path, changes, compression=zipfile.ZIP_STORED):
    contents = members(path) | changes
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, data in contents.items():
            archive.writestr(name, data)


def npy_bytes(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def unpack(path):
    with path.open("rb") as file:
        return read_archive(file)[1:]


def test_numpy_alone_reads_the_file(path):
    with np.load(path) as archive:
        name, state = json.loads(archive["header.json"])["model"]["object"]
        assert (name, archive[str(state["classes_"]["array"])].tolist()) == ("svm.SVC", [0, 1, 2])


def test_truncation_is_refused_and_no_flipped_byte_changes_an_answer(path):
    whole, expected = path.read_bytes(), answers(statrs_py.load(path))
    for place in range(0, len(whole), 13):
        path.write_bytes(whole[:place])
        with pytest.raises(ValueError, match="truncated"):
            statrs_py.load(path)
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :])
        with contextlib.suppress(ValueError):
            np.testing.assert_equal(answers(statrs_py.load(path)), expected)


@pytest.mark.parametrize(
    ("member", "change", "message"),
    [
        ("header.json", lambda b: b.replace(b'"C": 1.0', b'"C": 2.0'), "altered"),
        (
            "header.json",
            lambda b: b.replace(b'"format_version": ', b'"format_version": 99'),
            r"version 99\d, from a newer",
        ),
        ("header.json", lambda b: b"[" * 100_000, "damaged"),
        ("header.json", lambda b: b + b" " * (33 << 20), "header is larger"),
        ("0.npy", lambda b: npy_bytes(np.array([0, 1, 3])), "altered"),
        ("0.npy", lambda b: npy_bytes(np.array([print], dtype=object)), "dtype object"),
        (
            "0.npy",
            lambda b: b.replace(b"(3,), }" + b" " * 12, b"(3000000000000,), }"),
            "claims the shape",
        ),
    ],
)
def test_an_altered_member_is_refused(path, member, change, message):
    repack(path, {member: change(members(path)[member])})
    with pytest.raises(ValueError, match=message):
        statrs_py.load(path)


def test_other_files_are_refused(path):
    repack(path, {}, zipfile.ZIP_DEFLATED)
    with pytest.raises(ValueError, match="compressed"):
        statrs_py.load(path)
    for write in (lambda: np.savez(path, X), lambda: path.write_bytes(pickle.dumps(SVC()))):
        write()
        with pytest.raises(ValueError, match=r"not written by statrs_py\.save"):
            statrs_py.load(path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda tree, arrays: tree.__setitem__(0, "os.system"), "does not have"),
        (lambda tree, arrays: tree[1].update(_solved=[0.5]), "_solved has shape"),
        (lambda tree, arrays: tree[1].update(predict=1), "hide a method"),
        (lambda tree, arrays: tree[1].pop("dual_coef_"), "dual_coef_ is missing"),
        (lambda tree, arrays: tree[1].update(n_features_in_=9), r"support_vectors_ has shape"),
        (
            lambda tree, arrays: arrays[tree[1]["support_"]["array"]].fill(36),
            "index outside 0 to 35",
        ),
        (lambda tree, arrays: arrays[tree[1]["n_support_"]["array"]].fill(1), "does not add up"),
    ],
)
def test_an_inconsistent_model_is_refused_despite_a_right_digest(path, change, message):
    tree, arrays = unpack(path)
    change(tree["object"], arrays)
    write_archive(path, tree, arrays)
    with pytest.raises(ValueError, match=message):
        statrs_py.load(path)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", models.NAMES)
def test_any_wrong_array_ends_in_a_result_or_an_ordinary_error(name, path):
    statrs_py.save(models.fitted(name), path)
    tree, arrays = unpack(path)
    refused = 0
    for index, array in enumerate(arrays):
        wrong = [array.ravel()[1:], array[None], np.zeros((0, 10**12))]
        for replacement in wrong + [np.full(array.shape, value) for value in (-1, 2**40, np.nan)]:
            write_archive(path, tree, [*arrays[:index], replacement, *arrays[index + 1 :]])
            try:
                model = statrs_py.load(path)
            except ValueError:
                refused += 1
                continue
            with contextlib.suppress(ValueError, TypeError, IndexError), np.errstate(all="ignore"):
                answers(model)
    assert refused >= 3


def test_a_failed_save_leaves_the_old_file_whole(path, monkeypatch):
    before = path.read_bytes()
    with pytest.raises(TypeError, match=r"KNeighborsClassifier\.weights: it is a function"):
        statrs_py.save(KNeighborsClassifier(weights=np.exp).fit(X, Y), path)

    def disk_full(_):
        raise OSError("disk full")

    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match="disk full"):
        statrs_py.save(SVC(C=2), path)
    assert (list(path.parent.iterdir()), path.read_bytes()) == ([path], before)


def test_saving_keeps_a_link_and_the_permissions(path):
    path.chmod(0o600)
    (link := path.with_name("link")).symlink_to(path)
    statrs_py.save(SVC(C=2), link)
    assert (link.is_symlink(), path.stat().st_mode & 0o777, statrs_py.load(path).C) == (
        True,
        0o600,
        2,
    )
