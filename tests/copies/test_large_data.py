"""What copies do without when the user has too much ignored data."""

import os

import pytest

from ralphterm.workspace.copies import copying, data_sizes
from tests.copies.test_contents import sparse_file
from tests.support.project import WORK

MB = 10**6


@pytest.fixture
def with_data(project):
    project.commit({".gitignore": "data/\nmore/\n"})
    project.write({"data/small.csv": "1\n"})
    project.plan(1, ["test -s data/small.csv"])
    project.agents(f"find data more -type f >> $OUT/seen; {WORK}")
    return project


def add_files(project, sizes):
    for name, size in sizes.items():
        sparse_file(project.root / name, size)


def test_only_the_largest_files_are_left_out(with_data):
    with_data.write({"data/raw/notes": "1\n", "more/notes": "1\n"})
    add_files(with_data, {"data/raw/a": 1100 * MB, "more/b": 990 * MB, "data/c": 20 * MB})

    said = with_data.run().stdout

    assert "lack data/raw/a (too large), more/b (too large). To share" in said
    assert set(with_data.out("seen").split()) == {"data/small.csv", "data/c", "data/raw/notes", "more/notes"}
    assert "data/raw/a" in with_data.record("implementer.prompt.md").partition("This copy lacks")[2]


@pytest.mark.parametrize(("name", "size"), [("{}.jpg", 5 * MB), ("{}.bin", 20 * MB), ("{}/a.jpg", 5 * MB)])
def test_a_folder_of_many_files_is_left_out_whole_and_named_once(with_data, name, size):
    add_files(with_data, {f"data/images/{name.format(number)}": size for number in range(250)})
    assert "lack data/images (too large). To share" in with_data.run().stdout
    assert with_data.out("seen") == "data/small.csv"


def test_what_is_left_out_stays_out_when_its_folder_is_copied_again(with_data):
    # Each would fit alone.
    add_files(with_data, {"data/a": 990 * MB, "more/b": 20 * MB})
    with_data.plan(2, ["test -s data/small.csv -a ! -e data/a", "rm -r data"])
    with_data.agents(f"find data -type f >> $OUT/seen; rm -r data; {WORK}")
    with_data.run("--max-fix-retries", "0")
    assert with_data.out("seen").split() == ["data/small.csv"] * 2


def test_a_large_file_can_be_linked_as_the_warning_says(with_data):
    add_files(with_data, {"data/a": 1100 * MB})
    with_data.commit({".ralphterm.toml": '[workspace]\nlink = ["data/a"]\n'})
    with_data.plan(2, ["test -s data/small.csv -a -L data/a -a -s data/a", "rm -r data"])
    assert "too large" not in with_data.run("--max-fix-retries", "0").stdout
    assert (with_data.root / "data/a").exists()


def test_a_folder_of_countless_small_files_is_not_walked_to_its_end(tmp_path, monkeypatch):
    for name, value in {"LARGEST_DATA": 100 * 4096, "_MOST_FILES": 100, "_LARGE": 4096 * 2}.items():
        monkeypatch.setattr(data_sizes, name, value)
    monkeypatch.setattr(copying, "LARGEST_DATA", 100 * 4096)
    for number in range(2000):
        sparse_file(tmp_path / f"data/tiles/{number % 10}/{number}", 1)
    sparse_file(tmp_path / "data/small.csv", 1)
    looked_at, lstat = [], os.lstat
    monkeypatch.setattr(os, "lstat", lambda path: looked_at.append(path) or lstat(path))

    found = copying.survey(tmp_path, "data", "data")

    assert found.parts == {"data": [("small.csv", 1)]} and len(looked_at) < 250
