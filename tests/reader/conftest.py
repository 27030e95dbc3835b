import pytest

from tests.reader.driving import TEXT, desk_of


@pytest.fixture
def desk(project):
    return desk_of(project, TEXT)


@pytest.fixture
def editor(project, monkeypatch):
    """Makes a shell script the person's editor."""
    return lambda body: monkeypatch.setenv("EDITOR", str(project.script(project.outside / "editor", body)))
