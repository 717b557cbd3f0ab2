import errno

import pytest

from bayesfilter.output import replacing


def test_a_failed_block_keeps_the_old_file_and_names_it(tmp_path):
    path = tmp_path / "poses.tum"
    path.write_bytes(b"old")
    with pytest.raises(OSError, match=r"poses\.tum"), replacing(path) as scratch:
        scratch.write_bytes(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert path.read_bytes() == b"old" and list(tmp_path.iterdir()) == [path]


def test_a_missing_folder_is_reported_before_the_work(tmp_path):
    with pytest.raises(OSError, match="its folder does not exist"), replacing(tmp_path / "a" / "b"):
        pytest.fail("the work started")


def test_a_disk_that_says_late_that_it_is_full_keeps_the_old_file(tmp_path, monkeypatch):
    def refuse(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("os.fsync", refuse)
    path = tmp_path / "poses.tum"
    path.write_bytes(b"old")
    with pytest.raises(OSError, match=r"poses\.tum"), replacing(path) as scratch:
        scratch.write_bytes(b"new")
    assert path.read_bytes() == b"old" and list(tmp_path.iterdir()) == [path]
