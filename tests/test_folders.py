import os

import pytest

from ralphterm.files import for_each, remove_folders


@pytest.fixture
def precious(tmp_path):
    file = tmp_path / "users/folder/file"
    file.parent.mkdir(parents=True)
    file.write_text("mine")
    yield file.parent.parent
    assert file.read_text() == "mine"


@pytest.mark.parametrize("width", [1, 20, 200])
def test_a_folder_goes_whole_and_what_its_links_lead_to_stays(tmp_path, precious, width):
    doomed, mode = tmp_path / "doomed", precious.stat().st_mode
    for number in range(width):
        folder = doomed / str(number) / "read-only"
        folder.mkdir(parents=True)
        (folder / "file").touch()
        for place in (folder, folder.parent):
            (place / "link").symlink_to(precious)
        folder.chmod(0o500)
    (doomed / "link").symlink_to(precious)

    remove_folders(doomed, tmp_path / "missing")

    assert not doomed.exists()
    assert precious.stat().st_mode == mode


def test_a_link_in_place_of_the_folder_is_refused(tmp_path, precious):
    (tmp_path / "link").symlink_to(precious)
    with pytest.raises(OSError):
        remove_folders(tmp_path / "link")


@pytest.mark.parametrize("count", [2, 100])
def test_a_failed_step_is_raised(count):
    with pytest.raises(ZeroDivisionError):
        for_each(lambda number: 1 / number, range(count, -1, -1), threads=2)


@pytest.mark.parametrize("signalled", [SystemExit, KeyboardInterrupt])
def test_a_signal_during_a_removal_does_not_become_an_error_of_the_disk(tmp_path, monkeypatch, signalled):
    (tmp_path / "doomed/.git/objects/ab").mkdir(parents=True)

    def close_and_be_signalled(descriptor):
        patch.undo()
        os.close(descriptor)
        raise signalled

    with monkeypatch.context() as patch, pytest.raises(signalled):
        patch.setattr(os, "close", close_and_be_signalled)
        remove_folders(tmp_path / "doomed")
