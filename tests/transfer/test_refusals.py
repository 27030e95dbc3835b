"""An import that cannot go well changes nothing."""

import json
import stat
import zipfile

import pytest

from ralphterm.errors import Refusal
from ralphterm.features.transfer import archive
from ralphterm.features.transfer.importing import import_state
from ralphterm.features.transfer.manifest import FORMAT_VERSION
from ralphterm.git.checkout import Checkout
from ralphterm.state.store import Store
from tests.support.clones import clone, publish
from tests.support.project import Project, files_under


@pytest.fixture(scope="module")
def source(tmp_path_factory, tools):
    """Task 1 is committed and task 2 unfinished."""
    project = Project(tmp_path_factory.mktemp("source").resolve(), tools)
    project.plan(2)
    publish(project)
    project.agents(reviewer='[ "$RALPHTERM_TASK_ID" = 1 ] && echo REVIEW_PASS || echo REVIEW_FAIL')
    project.run("--max-review-retries", "0", expect=1)
    project.cli("state", "export", project.outside / "state.zip")
    return project


@pytest.fixture
def target(source, tmp_path):
    return clone(source, tmp_path.name, shallow=False)


@pytest.fixture(scope="module")
def untouched(source):
    return clone(source, "untouched")


def refusal_of(target, file=None):
    def state():
        # The first two are made to hold the checkout. Newer git does its upkeep in the background.
        passing, files = {"lock", "scratch", "maintenance.lock"}, files_under(target.root)
        return {path: content for path, content in files.items() if not passing & {*path.parts}}

    before = state()
    with pytest.raises(Refusal) as refused:
        import_state(Checkout.around(target.root, {}), file or target.outside / "state.zip", print)
    assert state() == before
    assert refused.value.remedy
    return refused.value.cause


def rewritten(source, path, change):
    with zipfile.ZipFile(source.outside / "state.zip") as original:
        members = {name: original.read(name) for name in original.namelist()}
    manifest = json.loads(members.pop("manifest.json"))
    change(manifest, members)
    with zipfile.ZipFile(path, "w") as file:
        for name, content in {"manifest.json": json.dumps(manifest), **members}.items():
            file.writestr(name, content)
    return path


def add_record(name, mode=None):
    def change(manifest, members):
        run = manifest["runs"][0]
        run["files"].append(name)
        member = zipfile.ZipInfo(f"runs/{run['id']}/{name}")
        member.external_attr = (mode or stat.S_IFREG) << 16
        members[member] = b"elsewhere"

    return change


def first(manifest):
    return manifest["checkouts"][0]


CHANGES = {
    "newer": (lambda manifest, _: manifest.update(version=FORMAT_VERSION + 1), "newer ralphterm"),
    "newer work": (lambda manifest, _: first(manifest)["works"][0].update(version=9), "newer ralphterm"),
    "other kind": (lambda manifest, _: manifest.update(format="other"), "another kind"),
    "record outside": (add_record("../../../hooks/post-commit"), "not allowed"),
    "link": (add_record("link", stat.S_IFLNK), "a link"),
    "file as folder": (add_record("summary.md/inner"), "one name"),
    "unlisted": (lambda _, members: members.update(stray=b""), "not those"),
    "plan outside": (lambda manifest, _: first(manifest).update(plans={"../a.md": ""}), "not allowed"),
    "plan in git": (lambda manifest, _: first(manifest).update(plans={".git/a.md": ""}), "not allowed"),
    "plan as config": (
        lambda manifest, _: first(manifest).update(plans={".ralphterm.toml": ""}),
        "not allowed",
    ),
    "option as tip": (lambda manifest, _: first(manifest).update(tip="--all"), "not allowed"),
    "key as path": (lambda manifest, _: first(manifest)["works"][0].update(key="/../a"), "not allowed"),
    "log outside": (
        lambda manifest, _: first(manifest)["works"][0]["progress"].update(validation_log="../../config"),
        "not allowed",
    ),
    "workspace id": (lambda manifest, _: first(manifest).update(workspace_id="../a"), "workspace id"),
    "torn pack": (
        lambda _, members: members.update({"objects.pack": members["objects.pack"][:-30]}),
        "damaged",
    ),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_file_that_was_tampered_with(source, untouched, tmp_path, name):
    change, cause = CHANGES[name]
    assert cause in refusal_of(untouched, rewritten(source, tmp_path / "state.zip", change))


def test_a_file_that_is_cut_short_altered_missing_or_too_large(source, target, tmp_path, monkeypatch):
    whole, file = (source.outside / "state.zip").read_bytes(), tmp_path / "state.zip"
    assert "not a readable file" in refusal_of(target, file)
    for content in (b"", whole[: len(whole) // 2], whole.replace(b"PACK", b"KCAP")):
        file.write_bytes(content)
        assert "damaged" in refusal_of(target, file)
    monkeypatch.setattr(archive, "LARGEST_CONTENT", 1000)
    assert "too large" in refusal_of(target)


@pytest.mark.parametrize("is_run_known", [False, True])
def test_a_record_that_fails_its_checksum(source, target, tmp_path, is_run_known):
    file = rewritten(source, tmp_path / "state.zip", add_record("last.log"))
    if is_run_known:
        import_state(Checkout.around(target.root, {}), file, print)
    file.write_bytes(file.read_bytes().replace(b"elsewhere", b"somewhere"))
    assert "last.log in it cannot be read" in refusal_of(target, file)
    assert not list(target.root.glob(".git/**/scratch/import"))


def test_a_plan_behind_a_link_of_the_users(source, target, tmp_path):
    (target.root / "linked").symlink_to(tmp_path)
    file = rewritten(
        source, tmp_path / "s.zip", lambda manifest, _: first(manifest).update(plans={"linked/a.md": ""})
    )
    assert "A link" in refusal_of(target, file)
    assert not (tmp_path / "a.md").exists()


def test_another_repository(source, project):
    project.commit({"other.txt": "other"})
    assert "another repository" in refusal_of(project, source.outside / "state.zip")


def test_a_diverged_branch(target):
    target.commit({"other.txt": "other"})
    assert "diverged" in refusal_of(target)


def test_another_branch(target):
    target.git("switch", "-q", "-c", "release")
    assert "are on main" in refusal_of(target)


@pytest.mark.parametrize("kind", ["untracked", "ignored", "staged", "folder"])
def test_a_file_of_the_users_where_a_commit_has_one(target, kind):
    target.write({"task-1.txt/inner" if kind == "folder" else "task-1.txt": "mine"})
    if kind in ("ignored", "folder"):
        target.write({".git/info/exclude": "task-1.txt\n"})
    if kind == "staged":
        target.git("add", "task-1.txt")
        (target.root / "task-1.txt").unlink()
    assert "overwrite your changes to task-1.txt" in refusal_of(target)


def test_a_busy_checkout(target):
    with Store.of(Checkout.around(target.root, {}), target.root).held():
        assert "is using" in refusal_of(target)
