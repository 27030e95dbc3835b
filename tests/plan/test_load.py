import os

import pytest

from ralphterm.errors import Refusal
from ralphterm.plan.load import companions, find_plan
from ralphterm.plan.parse import read_plan

TEXT = "# Café\r\n- [ ] Brew"


def create(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(TEXT, encoding="utf-8")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_keeps_every_byte(tmp_path, encoding):
    (tmp_path / "p.md").write_bytes(TEXT.encode(encoding))

    assert read_plan(tmp_path / "p.md").text.encode() == TEXT.encode(encoding)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: None, "does not exist"),
        (lambda path: path.mkdir(), "is a folder"),
        (os.mkfifo, "not a regular file"),
        (lambda path: path.symlink_to(path), "symbolic links"),
        (lambda path: path.write_bytes(TEXT.encode("utf-16")), "not UTF-8.*UTF-16"),
        (lambda path: path.write_bytes(b"-\0 \0"), "not UTF-8.*UTF-16"),
        (lambda path: path.write_bytes(b"\n" + TEXT.encode("cp1252")), r"not UTF-8 \(byte 0xe9 on line 2\)"),
        (lambda path: path.write_bytes(b"a" * 5_000_001), "larger than 5 MB"),
    ],
)
def test_refusals(tmp_path, make, cause):
    make(tmp_path / "p.md")

    with pytest.raises(Refusal, match=f"Cannot read p.md: .*{cause}"):
        read_plan(tmp_path / "p.md", name="p.md")


@pytest.fixture
def root(tmp_path):
    names = ["2026-01-02-oven.md", "oven-door.md", "rye-bread.md", "white-bread.md"]
    create(tmp_path, *(f"docs/plans/{name}" for name in names), "web/docs/plans/menu.md", "web/todo.md")
    create(tmp_path, "web/feature/tasks.md")
    return tmp_path


@pytest.mark.parametrize(
    ("argument", "found"),
    [
        ("todo.md", "web/todo.md"),
        ("menu", "web/docs/plans/menu.md"),
        ("rye-bread.md", "docs/plans/rye-bread.md"),
        ("oven", "docs/plans/2026-01-02-oven.md"),
        ("White", "docs/plans/white-bread.md"),
    ],
)
def test_finds_a_path_or_a_name(root, argument, found):
    assert find_plan(argument, root / "web", root) == root / found


def test_the_root_is_searched_once(root):
    assert find_plan("oven", root, root).name == "2026-01-02-oven.md"


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("bread", "2 plans match bread: ../docs/plans/rye-bread.md, ../docs/plans/white-bread.md"),
        ("rye-braed", "Did you mean ../docs/plans/rye-bread.md?"),
        ("door.md", "does not exist"),
        ("feature", "Did you mean feature/tasks.md?"),
        ("x" * 5000, "does not exist"),
        ("", "is a folder"),
    ],
    ids=lambda value: value[:20],
)
def test_says_why_none_was_found(root, argument, message):
    with pytest.raises(Refusal) as refusal:
        find_plan(argument, root / "web", root)

    assert message in f"{refusal.value.cause} {refusal.value.remedy}"


def test_companions(tmp_path):
    create(
        tmp_path, "tasks.md", "design.md", "SPEC.md", "other.md", "specs/oven/spec.md", "contracts/api.yaml"
    )

    found = [str(path.relative_to(tmp_path)) for path in companions(tmp_path / "tasks.md")]

    assert found == ["SPEC.md", "design.md", "contracts/api.yaml", "specs/oven/spec.md"]


def test_a_plan_is_not_its_own_companion(tmp_path):
    create(tmp_path, "plan.md", "plan-design.md")

    assert companions(tmp_path / "plan.md") == [tmp_path / "plan-design.md"]


def test_where_case_is_ignored_a_plan_is_found_under_the_spelling_on_disk(tmp_path, monkeypatch):
    plan = tmp_path / "docs/Plan.md"
    plan.parent.mkdir()
    plan.touch()
    monkeypatch.setattr("os.path.lexists", lambda path: str(path).lower() == str(plan).lower())
    assert find_plan("Docs/PLAN.md", tmp_path, None) == plan
