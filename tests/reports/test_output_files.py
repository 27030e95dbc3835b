"""A file that ralphterm is asked to write never costs the user one of theirs."""

from tests.support.project import PLAN


def test_only_an_earlier_file_of_the_same_kind_is_overwritten(project):
    project.write({"notes.md": "precious\n"})
    project.agents()
    assert "holds something else" in project.run("--junit", "notes.md", expect=2).stderr
    for _ in range(2):
        project.run("--junit", "junit.xml")
        project.cli("report", "--output", "page.html")
    for name in ("notes.md", PLAN):
        project.cli("report", "--output", name, expect=2)
    assert project.read("notes.md") == "precious\n"
    assert project.status() == "?? notes.md\n?? page.html"
