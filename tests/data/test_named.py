import gzip
import os

import pytest

from sgdsim import InputError, load_data

ROW = "5," * 10 + "1,0,0,0,1," + "0," * 39
CONTENT = gzip.compress("".join(f"{ROW}{kind}\n" for kind in (1, 2, 7)).encode())


@pytest.fixture
def server(publish):
    return publish("covertype", CONTENT)


def test_it_downloads_once(server, capsys):
    assert load_data("covertype").labels.tolist() == [-1, 1, -1]
    out, err = capsys.readouterr()
    assert not out and "100%" in err
    server.content = b""
    assert load_data("covertype", positive=7).labels.tolist() == [-1, -1, 1]


def test_a_busy_server_and_a_cut_do_not_lose_the_download(server):
    server.mishaps = ["busy", "cut"]
    assert load_data("covertype").labels.tolist() == [-1, 1, -1]
    assert not server.mishaps


@pytest.mark.skipif(os.name != "posix", reason="modes are POSIX's")
@pytest.mark.parametrize(("umask", "mode"), [(0o002, 0o664), (0o077, 0o600)])
def test_the_files_mode_follows_the_umask(server, tmp_path, umask, mode):
    before = os.umask(umask)
    try:
        load_data("covertype")
    finally:
        os.umask(before)
    assert (tmp_path / "cache" / "covtype.data.gz").stat().st_mode & 0o777 == mode


def test_a_wrong_file_is_not_kept(server, tmp_path):
    server.content = CONTENT[:-1]
    with pytest.raises(InputError, match="checksum is wrong"):
        load_data("covertype")
    assert not list((tmp_path / "cache").iterdir())


def test_offline_it_says_what_to_put_where(server, tmp_path):
    server.shutdown()
    server.server_close()
    with pytest.raises(InputError, match=r"Fetch http://127\S+ yourself") as refusal:
        load_data("covertype")
    target = tmp_path / "cache" / "covtype.data.gz"
    assert str(target) in str(refusal.value)
    target.write_bytes(CONTENT)
    assert len(load_data("covertype").labels) == 3


def test_a_tilde_that_names_no_user_is_part_of_the_folders_name(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SGDSIM_DATA", "~no such user")
    load_data("covertype")
    assert (tmp_path / "~no such user" / "covtype.data.gz").read_bytes() == CONTENT
