"""Reads the requirements that a tree's Python projects declare, with their environment markers."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from packaging.markers import Marker

from ralphterm.workspace.packages.manifests import Table, Tree, items, join, name_of, parent, strings, table

PYPROJECT = "pyproject.toml"
PIPFILE = "Pipfile"
PIPFILE_LOCK = "Pipfile.lock"
MANIFESTS = (PYPROJECT, "setup.py", "setup.cfg")

_REQUIREMENTS_FILE = re.compile(r"(^|/)([^/]*requirements[^/]*|requirements/[^/]+)\.txt$")
_INCLUDE = re.compile(r"(-r|-c|--requirement|--constraint)[ =]*(\S+)")
_NAMED = re.compile(r"([A-Za-z0-9][\w.-]*) *(?:\[(.*?)])? *((?:[<>=!~(@].*)?)")


def canonical(name: str) -> str:
    """Return the normalized name of a package, extra or group."""
    return re.sub(r"[-_.]+", "-", name).lower()


def applies(marker: str, python_version: str, extra: str = "") -> bool:
    """Say whether an environment marker holds on this machine. One that is not understood does not."""
    if not marker.strip():
        return True
    # The environment's Python need not be the one that runs ralphterm.
    values = {
        "extra": extra,
        "python_version": ".".join(python_version.split(".")[:2]),
        "python_full_version": python_version,
        "implementation_version": python_version,
        "implementation_name": "cpython",
        "platform_python_implementation": "CPython",
    }
    try:
        return Marker(marker).evaluate(values)
    except (ValueError, KeyError):
        return False


class Requirement(NamedTuple):
    """One dependency of a Python project."""

    # Empty if only the folder or address is known.
    name: str
    extras: frozenset[str] = frozenset()
    version: str = ""
    marker: str = ""
    # A local project's, from the root.
    folder: str | None = None
    text: str = ""

    @property
    def pin(self) -> str:
        """The version after `==`, or the empty string."""
        found = re.fullmatch(r"===?([\w.+!]+)", self.version)
        return found[1] if found else ""


class Source(NamedTuple):
    """Where a list of requirements is declared."""

    kind: Literal["main", "extra", "group", "file"]
    folder: str
    # That of the extra or group, or the path of the file.
    name: str = ""


RequirementLists = dict[Source, list[Requirement]]


def is_requirements_file(path: str) -> bool:
    return path.endswith(".txt") and _REQUIREMENTS_FILE.search(path) is not None


def project_folder(path: str) -> str:
    """Return the folder of the project that a manifest or requirements file belongs to."""
    folder = parent(path)
    return parent(folder) if name_of(folder) == "requirements" else folder


def lines_of(tree: Tree, path: str) -> list[str]:
    """Return the lines of a requirements file, with continuations joined and no comments."""
    text = re.sub(r"(?m)(^|\s)#.*", "", tree.text(path).replace("\\\n", " "))
    return [" ".join(line.split()) for line in text.splitlines() if line.strip()]


def included_files(tree: Tree, path: str, constraints: bool = True) -> list[str]:
    """Return the requirements file, and those that it names with `-r` or `-c`."""
    found = [path]
    for file in found:
        for include in filter(None, map(_INCLUDE.fullmatch, lines_of(tree, file))):
            other = join(parent(file), include[2])
            if other not in found and (constraints or include[1] in ("-r", "--requirement")):
                found.append(other)
    return found


def parse(text: str, folder: str = "") -> Requirement:
    """Parse one line of a requirements file. A local path in it starts at `folder`."""
    body, _, marker = re.sub(r"^(-e|--editable)[ =]*| --?[a-zA-Z].*", "", text).partition(";")
    body = body.strip()
    if egg := re.search(r"[#&]egg=([\w.-]+)", body):
        return Requirement(canonical(egg[1]), version=body, marker=marker, text=text)
    named = _NAMED.fullmatch(body)
    if named and not named[1].endswith((".whl", ".tar.gz", ".zip")):
        version = re.sub(r"[ ()]", "", named[3])
        return Requirement(canonical(named[1]), _extras(named[2] or ""), version, marker, text=text)
    place, _, extras = body.removesuffix("]").partition("[")
    if archive := re.fullmatch(r"(.+?)-\d.*\.(whl|tar\.gz|zip)", name_of(place)):
        return Requirement(canonical(archive[1]), _extras(extras), place, marker, text=text)
    local = None if "://" in place else join(folder, place.removeprefix("file:"))
    return Requirement("", _extras(extras), place, marker, local, text)


def file_requirements(tree: Tree, path: str) -> list[Requirement]:
    """Return the requirements in a file and in those that it includes."""
    return [
        parse(line, project_folder(path))
        for file in included_files(tree, path, constraints=False)
        for line in lines_of(tree, file)
        if not line.startswith("-") or line.startswith(("-e", "--editable"))
    ]


def project_requirements(tree: Tree, folder: str) -> RequirementLists:
    """Return the lists in pyproject.toml. Those that only a build can tell are not among them."""
    file = tree.table(join(folder, PYPROJECT))
    poetry = table(file, "tool", "poetry")
    lists: RequirementLists = {}

    def add(source: Source, requirements: Iterator[Requirement]) -> None:
        lists.setdefault(source._replace(name=canonical(source.name)), []).extend(requirements)

    if any(tree.has(join(folder, name)) for name in MANIFESTS):
        add(Source("main", folder), map(parse, strings(table(file, "project").get("dependencies"))))
    for name, texts in table(file, "project", "optional-dependencies").items():
        add(Source("extra", folder, name), map(parse, strings(texts)))
    for name in table(file, "dependency-groups"):
        add(Source("group", folder, name), map(parse, _group(table(file, "dependency-groups"), name, ())))
    if texts := strings(table(file, "tool", "uv").get("dev-dependencies")):
        add(Source("group", folder, "dev"), map(parse, texts))
    for name, listed in table(file, "tool", "pdm", "dev-dependencies").items():
        add(Source("group", folder, name), (parse(text, folder) for text in strings(listed)))

    if declared := table(poetry, "dependencies"):
        needed = {name: spec for name, spec in declared.items() if not table(spec).get("optional")}
        add(Source("main", folder), _poetry_requirements(needed))
    for extra, names in table(poetry, "extras").items():
        add(
            Source("extra", folder, extra),
            _poetry_requirements({name: declared.get(name) for name in strings(names)}),
        )
    for name, group in table(poetry, "group").items():
        add(Source("group", folder, name), _poetry_requirements(table(group, "dependencies")))
    if old_style := table(poetry, "dev-dependencies"):
        add(Source("group", folder, "dev"), _poetry_requirements(old_style))
    return lists


def pipfile_requirements(tree: Tree, folder: str) -> RequirementLists:
    """Return the lists in a Pipfile. Each category beside `packages` is a group, by its name there."""
    return {
        Source("main", folder) if name == "packages" else Source("group", folder, name): list(
            _poetry_requirements(table(packages))
        )
        for name, packages in tree.table(join(folder, PIPFILE)).items()
        if name not in ("source", "requires", "scripts", "pipenv")
    }


def locked_versions(tree: Tree, lock_file: str) -> dict[str, set[str]]:
    """Return the versions of each package in a lock file. A local project has none."""
    versions: dict[str, set[str]] = {}
    if name_of(lock_file) == PIPFILE_LOCK:
        for category in tree.table(lock_file).values():
            for name, entry in table(category).items():
                if version := table(entry).get("version"):
                    versions.setdefault(canonical(name), set()).add(str(version).removeprefix("=="))
        return versions
    # Not tomllib, which takes a second for a large lock file.
    for entry in tree.text(lock_file).split("[[package]]\n")[1:]:
        if found := re.match(r'name = "(.+)"\n(?:version = "(.+)")?', entry):
            is_local = re.search(r'(?m)^source = \{ (editable|virtual|directory) |^type = "directory"', entry)
            known = versions.setdefault(canonical(found[1]), set())
            if found[2] and not is_local:
                known.add(found[2])
    return versions


def _extras(names: str) -> frozenset[str]:
    return frozenset(canonical(name.strip()) for name in names.split(",") if name.strip())


def _group(groups: Table, name: str, within: tuple[str, ...]) -> Iterator[str]:
    """Yield the requirements of a dependency group, and of the groups that it includes."""
    for item in items(groups.get(name)) if name not in within else []:
        if isinstance(item, str):
            yield item
        else:
            yield from _group(groups, str(table(item).get("include-group")), (*within, name))


def _poetry_requirements(dependencies: Table) -> Iterator[Requirement]:
    for name, spec in dependencies.items():
        details = table(spec)
        marker = str(details.get("markers", ""))
        if "platform" in details:
            marker = f"sys_platform == {details['platform']!r}"
        if bound := re.fullmatch(r"([<>]=?) *([\d.]+)", str(details.get("python"))):
            marker = f"python_version {bound[1]} {bound[2]!r}"
        if name != "python":
            extras = _extras(",".join(strings(details.get("extras"))))
            yield Requirement(canonical(name), extras, repr(spec), marker)
