"""Works out what the working copies of a run get from the checkout, and what no call may change in them."""

import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

from ralphterm.agents.agent import Agent
from ralphterm.agents.prompts import OVERRIDES
from ralphterm.config import CONFIG_NAME
from ralphterm.git.ignore_rules import GITIGNORE
from ralphterm.git.objects import prefixes
from ralphterm.git.status import Status, read_status
from ralphterm.git.working_files import WorkingFiles
from ralphterm.model import is_label
from ralphterm.plan.load import companions
from ralphterm.process.environment import noninteractive_env
from ralphterm.run.config import RunConfig
from ralphterm.run.private_files import PrivateFiles
from ralphterm.state.plan_store import plan_paths
from ralphterm.state.task import UsersFiles
from ralphterm.workspace.copies.recipe import (
    ForbiddenPaths,
    Recipe,
    UserPath,
    apply_copy_settings,
    checkout_paths,
    ignored_files,
    outside_venvs,
)
from ralphterm.workspace.target import Target
from ralphterm.workspace.user_edits import untracked_of

_INSTRUCTIONS = re.compile(
    r"(^|/)((AGENTS?|CLAUDE|GEMINI|QWEN)(\.\w+)?\.md|\.mcp\.json|opencode\.jsonc?|\.(cursor|windsurf)rules)$"
    r"|(^|/)\.(agents|claude|codex|cursor|gemini|opencode)(/|$)"
    r"|^\.github/(copilot-instructions\.md$|(instructions|agents|prompts|skills)/)"
)
_HOOK_SETTINGS = re.compile(r"\.pre-commit-config\.ya?ml|\.?lefthook.*|\.?(commitlint|lint-?staged).*")
_DOCUMENT = (".md", ".markdown", ".rst")


class Documents(NamedTuple):
    """The plan and the user's uncommitted files, as the run began."""

    plan: str | None
    # The documents beside the plan that prompts name.
    companions: list[Path]
    # The uncommitted files that agents see, and those that they do not.
    names: list[str]
    uncommitted: list[str]


class _PathRules:
    """Says which paths of the checkout a run's agents and hooks need, and which no agent may change."""

    def __init__(self, config: RunConfig, target: Target, plan: str | None, beside: list[Path]) -> None:
        cwd = config.request.cwd
        arguments = _inside(target, (path for agent in config.agents for path in _named_files(agent, cwd)))
        self.hooks = _inside(target, target.hooks.places())
        # Those of the reviewers and the judge, which an implementer must not be able to change.
        self.scripts = _inside(target, (path for agent in config.readers for path in agent.scripts(cwd)))
        self._named = {*self.scripts, *arguments, *_inside(target, beside)}
        self._plan = plan
        self._is_workspace = target.is_workspace

    def is_for_agents(self, path: str) -> bool:
        if path == self._plan:
            return False
        # The checkout's uncommitted rules do not apply to what lands in a workspace.
        if os.path.basename(path) == GITIGNORE and not self._is_workspace:
            return True
        return path in self._named or bool(_INSTRUCTIONS.search(path)) or _is_beside(path, self._plan)

    def is_for_hooks(self, path: str) -> bool:
        return not self.hooks.isdisjoint(prefixes(path)) or bool(_HOOK_SETTINGS.fullmatch(path))

    def is_fixed(self, path: str) -> bool:
        is_instruction = bool(_INSTRUCTIONS.search(path))
        return path == self._plan or path in self.scripts or is_instruction or self.is_for_hooks(path)


def recipe_for(
    config: RunConfig, target: Target, status: Status, users: UsersFiles
) -> tuple[Recipe, Documents, PrivateFiles]:
    """Return the recipe for the run's copies, which uncommitted files they show, and which readers lack.

    `status` and `users` are the target's, as the run begins.
    """
    caller, request, settings = config.caller, config.request, config.settings
    callers_status = read_status(caller) if target.is_workspace else status
    plan = None if is_label(config.name) else config.name
    beside = companions(caller.root / plan) if plan else []
    rules = _PathRules(config, target, plan, beside)
    tasks_files = _files_of_tasks(target)

    ignored = ignored_files(caller, callers_status, target.objects, users.base)
    ignored += outside_venvs(caller.root, callers_status, request.env)
    if target.is_workspace:
        # The workspace's own packages may be older, or only the part that `workspace.copy` names.
        packages = {each.path for each in ignored if each.kind == "packages"}
        own = ignored_files(target.checkout, status, target.objects, users.base)
        ignored += [each for each in own if packages.isdisjoint(prefixes(each.path))]
    configured, links = apply_copy_settings(
        ignored, settings.workspace, caller.root, callers_status, target.objects, users.base
    )
    given = {each.path: each for each in configured}
    for path in callers_status.untracked - tasks_files - {plan}:
        is_there = target.objects.lookup(users.base, path) or any(
            each in given or each in links for each in prefixes(path)
        )
        if not is_there and (rules.is_for_agents(path) or rules.is_for_hooks(path)):
            given[path] = UserPath(
                caller.root, path.rstrip("/"), "data", is_for_checks=rules.is_for_hooks(path)
            )

    globs = settings.workspace.copy_globs
    listed = {caller.inside(path) for glob in globs for path in caller.root.glob(glob)}
    edited = [path for path in callers_status.changed if rules.is_for_agents(path)]
    recipe = Recipe(
        caller=caller,
        folder=config.copies_folder,
        origins=checkout_paths(caller.root, target.root, request.cwd, request.env),
        cwd=caller.inside(request.cwd) or ".",
        env=noninteractive_env(request.env),
        branch=target.head.read().branch,
        commit=target.base_commit(users.base),
        checkout_commit=caller.git("rev-parse", "HEAD") if target.is_workspace else target.head.read().commit,
        tracked=status.tracked,
        given=[
            each._replace(is_fixed=rules.is_fixed(each.path), is_listed=each.path in listed)
            for each in given.values()
        ],
        links=links,
        overlay=_edits(target, edited) if edited else None,
        documents=tuple(_inside(target, [caller.root / plan, *beside])) if plan else (),
        rules=ForbiddenPaths(
            places=sorted({CONFIG_NAME, OVERRIDES, *rules.hooks, *rules.scripts}),
            globs=list(settings.protect),
            # Work with no plan of its own has no task's gates, so it may tick none.
            plans=[plan] if plan else _plans_of_user(target),
        ),
        setup=settings.workspace.setup,
        hides_logins=config.withholds_tokens,
        checks=(
            *config.validation_commands,
            *config.found_commands,
            *config.checks,
            *(settings.final_validate if plan else ()),
        ),
    )

    uncommitted = _uncommitted_files(config, target, users, tasks_files) - {plan}
    seen = {
        path
        for path in uncommitted
        if rules.is_for_agents(path) or not given.keys().isdisjoint(prefixes(path))
    }
    names = sorted({*seen, plan} if plan else seen)
    # The config is read from the checkout, so it counts without being committed.
    documents = Documents(plan, beside, names, sorted(uncommitted - seen - {CONFIG_NAME}))
    private = PrivateFiles(
        config, recipe, target.objects, lambda path: path == plan or rules.is_for_agents(path)
    )
    return recipe, documents, private


def _uncommitted_files(
    config: RunConfig, target: Target, users: UsersFiles, tasks_files: set[str]
) -> set[str]:
    """Return the files that the user has changed, added or staged in the target."""
    objects = target.objects
    files = {*objects.changes(users.base, users.tree), *untracked_of(objects, users)}
    files |= objects.changes(target.head_tree(), target.staged_tree()).keys() - tasks_files
    return files.difference(config.workspace.state.disposable if config.workspace else ())


def _files_of_tasks(target: Target) -> set[str]:
    """Return the uncommitted files that hold stopped work, or work accepted under --no-commit."""
    pairs = (work.in_checkout for work in target.store.unfinished() if work.in_checkout)
    return {path for pair in pairs for path in target.objects.changes(*pair)} | target.accepted_uncommitted()


def _inside(target: Target, paths: Iterable[Path]) -> set[str]:
    """Return the names of the paths that are in the working tree, and of the files that they link to."""
    places = (place for path in paths for place in (os.path.normpath(path), os.path.realpath(path)))
    return {name for place in places if (name := target.inside(place) or target.caller.inside(place))} - {"."}


def _named_files(agent: Agent, cwd: Path) -> list[Path]:
    """Return the files that the agent's command line names."""
    words = (*agent.words[1:], *agent.arguments, *(agent.wrapper.words[1:] if agent.wrapper else ()))
    return [cwd / word for word in words if os.path.isfile(cwd / word)]


def _is_beside(path: str, plan: str | None) -> bool:
    """Return whether the path is a document in the plan's folder. At the root, subfolders do not count."""
    if not (plan and path.endswith(_DOCUMENT)):
        return False
    folder = os.path.dirname(plan)
    return path.startswith(f"{folder}/") if folder else "/" not in path and path.lower() != "readme.md"


def _edits(target: Target, paths: Collection[str]) -> tuple[str, str]:
    """Return the caller's HEAD without and with the uncommitted edits to these files."""
    caller, objects = target.caller, target.objects
    if not target.is_workspace:
        base = target.base_tree()
        return base, target.files.read(base, set(paths) - _files_of_tasks(target))
    head = objects.tree_of(caller.git("rev-parse", "HEAD"))
    return head, WorkingFiles(caller, objects, target.scratch, target.scratch / "endings").read(head, paths)


def _plans_of_user(target: Target) -> list[str]:
    """Return the plans in the checkout, except those that unfinished work has added and may still edit."""
    changes = (target.objects.changes(work.base, work.candidate) for work in target.store.unfinished())
    added = {path for each in changes for path, change in each.items() if not change.old}
    return [
        name for name in map(target.caller.inside, plan_paths(target.caller)) if name and name not in added
    ]
