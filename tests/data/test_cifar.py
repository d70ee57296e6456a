import gzip
import io
import os
import pickle
import shutil
import struct
import tarfile
from pathlib import Path

import numpy as np
import pytest

from sgdsim import InputError, LimitError, load_data
from sgdsim.data import load_cifar10, stored

REAL = Path(__file__).parents[3] / "shared" / "data" / "cifar10-subset"
# Eleven batches, so that the order of their names is not that of their numbers.
SIZES = {**{f"data_batch_{n}": 1 + n % 3 for n in range(1, 12)}, "test_batch": 4}
IMAGES = np.random.default_rng(0).integers(256, size=(sum(SIZES.values()), 32, 32, 3), dtype="u1")
LABELS = np.arange(len(IMAGES)) * 7 % 10


def planes(images):
    return np.hstack([images[..., colour].reshape(len(images), -1) for colour in range(3)])


def binary(images, labels):
    return np.column_stack([labels, planes(images)]).astype("u1").tobytes()


def python2(images, labels, key=b"labels"):
    """The opcodes of Python 2's cPickle, whose strings Python 3 cannot write."""
    raw = planes(images).tobytes()
    return b"".join(
        [
            b"\x80\x02}q\x01(U\x04datacnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\n",
            b"K\x00\x85U\x01b\x87R(K\x01M" + struct.pack("<H", len(images)) + b"M\x00\x0c\x86",
            b"cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R(K\x03U\x01|NNN",
            b"J\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb\x89T" + struct.pack("<I", len(raw)) + raw,
            b"tbU" + bytes([len(key)]) + key + b"](" + b"".join(b"K%c" % n for n in labels),
            b"eU\x0bbatch_labelU\x05batchu.",
        ]
    )


def python3(images, labels):
    return pickle.dumps({"data": np.asfortranarray(planes(images)), "labels": labels.tolist()}, 4)


def written(parent, layout=binary):
    suffix = ".bin" * (layout is binary)
    folder = parent / ("cifar-10-batches-bin" if suffix else "cifar-10-batches-py")
    folder.mkdir(parents=True)
    ends = np.cumsum([*SIZES.values()])[:-1]
    for name, *part in zip(SIZES, np.split(IMAGES, ends), np.split(LABELS, ends), strict=True):
        (folder / f"{name}{suffix}").write_bytes(layout(*part))
    (folder / "._data_batch_1.bin").write_text("what macOS leaves")
    return folder


def packed(folder, kind):
    return Path(shutil.make_archive(folder.parent / "packed", kind, folder.parent, folder.name))


def check(found):
    expected = IMAGES[:-4], LABELS[:-4].astype("i4"), IMAGES[-4:], LABELS[-4:].astype("i4")
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.filterwarnings("ignore")
def test_numpy_reads_the_python_2_fixture_as_torchvision_does():
    entry = pickle.loads(python2(IMAGES, LABELS), encoding="latin1")
    np.testing.assert_array_equal(
        entry["data"].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1), IMAGES
    )
    assert entry["labels"] == LABELS.tolist()


@pytest.mark.parametrize("layout", [binary, python2, python3])
def test_folders_and_archives_read_alike(tmp_path, layout):
    folder = written(tmp_path, layout)
    sources = [folder, str(tmp_path), *(packed(folder, kind) for kind in ("gztar", "tar", "zip"))]
    before = set(tmp_path.rglob("*"))
    for source in sources:
        check(load_cifar10(source))
    assert set(tmp_path.rglob("*")) == before


def test_the_name_downloads_once_despite_a_folder_of_results(tmp_path, publish, monkeypatch):
    server = publish("cifar10", packed(written(tmp_path / "site"), "gztar").read_bytes())
    monkeypatch.chdir(tmp_path)
    (tmp_path / "cifar10").mkdir()
    with pytest.raises(InputError, match=r"holds images.*load_cifar10"):
        load_data("cifar10")
    assert not (tmp_path / "cache").exists()
    check(load_cifar10())
    server.content = b""
    check(load_cifar10("CIFAR-10"))
    assert [file.name for file in (tmp_path / "cache").iterdir()] == ["cifar-10-binary.tar.gz"]


def test_a_wrong_download_is_refused_but_a_folder_of_the_name_comes_first(
    tmp_path, publish, monkeypatch
):
    publish("cifar10", b"published").content = b"tampered with"
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=r"checksum is wrong.* save it as \S+cifar-10-binary"):
        load_cifar10()
    written(tmp_path / "cifar10")
    check(load_cifar10())


def test_a_pickle_cannot_run_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    folder = written(tmp_path, python2)
    (folder / "data_batch_2").write_bytes(pickle.dumps({"data": Trap()}))
    with pytest.raises(InputError, match=r"data_batch_2: it asks to run '\w+\.mkdir'"):
        load_cifar10(folder)
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize(
    ("layout", "content", "message"),
    [
        (binary, binary(IMAGES[:3], [0, 1, 2])[:-73], "cut short in record 3, which has 3,000 of"),
        (binary, binary(IMAGES[:3], [9, 10, 2]), "record 2 has the label 10"),
        (binary, b"", "no images"),
        (binary, bytes(2 * 3074), "CIFAR-100"),
        (python2, python2(IMAGES[:3], [0, 1, 2])[:5000], "cut short.* by byte"),
        (python2, python2(IMAGES[:3], [9, 1, 200]), "record 3 has the label 200"),
        (python2, python2(IMAGES[:3], [0, 1]), "3 images but 2 labels"),
        (python2, python2(IMAGES[:1], [0], b"fine_labels"), "CIFAR-100"),
        (python2, python3(IMAGES[:1], np.array([-1])), "record 1 has the label -1"),
        (python2, python3(IMAGES[:1], np.array([0.5])), "not a batch"),
        (python2, python3(IMAGES[:1].astype("i1"), LABELS[:1]), "not a batch"),
        (python2, pickle.dumps([1]), "not a batch"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_spoilt_batch_is_refused_with_its_place(tmp_path, layout, content, message):
    folder = written(tmp_path, layout)
    (file,) = folder.glob("data_batch_3*")
    file.write_bytes(content)
    for source in (folder, packed(folder, "zip")):
        with pytest.raises(InputError, match=f"{source.name}: .*{file.name}: .*{message}"):
            load_cifar10(source)


@pytest.mark.parametrize("name", ["data_batch_1.bin", "data_batch_4.bin", "test_batch.bin"])
def test_a_missing_batch_is_named(tmp_path, name):
    folder = written(tmp_path)
    (folder / name).unlink()
    with pytest.raises(InputError, match=f"but no {name}"):
        load_cifar10(folder)


def test_a_damaged_archive_is_refused(tmp_path):
    tar = packed(written(tmp_path), "tar").read_bytes()
    with tarfile.open(fileobj=io.BytesIO(tar)) as archive:
        between_files = archive.getmembers()[-1].offset
    zipped = gzip.compress(tar)
    spoilt = {
        "cut.tar": tar[:between_files],
        "cut.tar.gz": zipped[: len(zipped) // 2],
        "checksum.tar.gz": zipped[:-8] + bytes(4) + zipped[-4:],
        "page.tar.gz": b"<html>Not found</html>",
    }
    for name, content in spoilt.items():
        (tmp_path / name).write_bytes(content)
        with pytest.raises(InputError, match=f"{name} is cut short or damaged"):
            load_cifar10(tmp_path / name)


def test_other_sources_are_refused(tmp_path, monkeypatch):
    folder = written(tmp_path)
    (tmp_path / "hundred" / "cifar-100-python").mkdir(parents=True)
    (tmp_path / "empty").mkdir()
    shutil.copytree(folder, tmp_path / "twice" / "a")
    shutil.copytree(folder, tmp_path / "twice" / "b")
    for source, message in [
        (tmp_path / "hundred", "it is CIFAR-100"),
        (tmp_path / "empty", "no data_batch_1.bin"),
        (tmp_path / "absent", "No such file"),
        (folder / "test_batch.bin", "Give the batches' folder"),
        (packed(tmp_path / "twice", "tar"), "has both twice/a.* and twice/b"),
        (None, "source must be a path"),
    ]:
        with pytest.raises(InputError, match=message):
            load_cifar10(source)
    monkeypatch.setattr(stored, "MAX_BYTES", len(IMAGES) * 3073 - 1)
    with pytest.raises(LimitError, match="Keep fewer images"):
        load_cifar10(folder)


@pytest.mark.skipif(not REAL.exists(), reason="the real images are absent")
def test_the_real_images_have_the_known_colours():
    found = load_cifar10(REAL)
    assert (len(found.train_labels), len(found.test_images)) == (10_000, 2000)
    means = found.test_images.mean(axis=(1, 2)) / 255
    slack = 4.5 * means.std(axis=0) / np.sqrt(len(means))
    assert (abs(means.mean(axis=0) - [0.4914, 0.4822, 0.4465]) < slack).all()
    # The sky is up, and blue.
    ships = found.train_images[found.train_labels == 8].mean(axis=(0, 2))
    assert ships[0, 2] > ships[0, 0] and ships[0, 2] > ships[-1, 2] + 30
