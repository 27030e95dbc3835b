"""Draws up what holds for every call of a run in one working tree."""

import os
from collections.abc import Iterable
from pathlib import Path

from ralphterm.agents.prompts import OVERRIDES
from ralphterm.config.places import CONFIG_NAME
from ralphterm.engine.custody.files_after_call import matcher
from ralphterm.engine.custody.keeper import Terms
from ralphterm.engine.custody.site import Site
from ralphterm.engine.runs.blueprint import Blueprint
from ralphterm.engine.workspaces.preparation import missing_folders
from ralphterm.engine.workspaces.redirection import Redirection
from ralphterm.engine.workspaces.workspace import FOLDER
from ralphterm.plan.load import companions
from ralphterm.process.environment import unattended
from ralphterm.records.plan_ledger import plan_paths
from ralphterm.vcs.guard import Guarded
from ralphterm.words import is_label


class TermsFor:
    def __init__(self, blueprint: Blueprint, target: Site) -> None:
        self._blueprint, self._caller = blueprint, blueprint.caller
        self._plan = None if is_label(blueprint.name) else blueprint.name
        self._companions = companions(blueprint.caller.root / self._plan) if self._plan else []
        # Work with no plan of its own has no task's gates, so it may tick none.
        self._other_plans = [] if self._plan else _plans_of_user(target)
        self._missing_said: tuple[str, ...] = ()
        # Saved once, before any agent runs, since every worktree shares them.
        places = [target.checkout.common_dir / name for name in ("config", "info/exclude", "info/attributes")]
        places += _with_targets(target.hooks.places(target.root))
        self._shared = target.guard.capture(place for place in places if not self._caller.inside(place))

    def __call__(self, site: Site) -> Terms:
        blueprint = self._blueprint
        cwd = site.root / (self._caller.inside(blueprint.order.cwd) or "")
        cwd.mkdir(parents=True, exist_ok=True)
        env, commands = unattended(blueprint.order.env), (*blueprint.validation_commands, *blueprint.checks)
        if not site.in_place:
            env = Redirection(site).for_validation(env, commands)
        elif any((site.root / FOLDER).glob("*")):
            # An editable install that was made in a workspace points the user's environment there.
            env = Redirection(site).for_imports(env, commands)
        missing = missing_folders(site, cwd, env, commands)
        if missing and missing != self._missing_said:
            self._missing_said = missing
            site.warn(
                f"The workspace lacks {', '.join(missing)}. "
                "`[workspace] setup` and `copy` in .ralphterm.toml can provide them."
            )
        plan = site.root / self._plan if self._plan else None
        beside = tuple(
            own if plan and (own := plan.with_name(path.name)).exists() else path for path in self._companions
        )
        guarded, plans = self._guard(site, cwd, plan), (self._plan,) if self._plan else self._other_plans
        return Terms(cwd, env, guarded, blueprint.settings.protect, plan, beside, missing, tuple(plans))

    def _guard(self, site: Site, cwd: Path, plan: Path | None) -> Guarded:
        """Save the files that decide how work is checked."""
        root, protect = site.root, self._blueprint.settings.protect
        places = [root / CONFIG_NAME, root / OVERRIDES, *site.hooks.places(root)]
        places += [path for reviewer in self._blueprint.reviewers for path in reviewer.scripts(cwd)]
        places += [root / name for name in self._other_plans]
        # Snapshots look after the other protected files.
        is_protected = matcher(protect)
        places += [root / path for path in site.snapshots.ignored if path[-1] != "/" and is_protected(path)]
        named = (root / glob.lstrip("/") for glob in protect if not set(glob) & set("*?[!"))
        places += [path for path in named if not path.is_dir()]
        # Nothing outside the working tree is undone, apart from git's own files.
        own = [place for place in _with_targets(places) if site.inside(os.path.normpath(place))]
        own += [site.checkout.git_dir / name for name in ("config.worktree", "info/sparse-checkout")]
        if plan and (site.inside(plan) or not site.is_pooled):
            own.append(plan)
        guarded = site.guard.capture(own)
        return Guarded(
            places=[*guarded.places, *self._shared.places], files=guarded.files | self._shared.files
        )


def _plans_of_user(site: Site) -> list[str]:
    """Not the files that unfinished work has added, which must stay free to be put right."""
    changes = (site.objects.changes(work.base, work.candidate) for work in site.store.unfinished())
    added = {path for each in changes for path, change in each.items() if not change.old}
    return [name for name in map(site.caller.inside, plan_paths(site.caller)) if name and name not in added]


def _with_targets(places: Iterable[Path]) -> list[Path]:
    """An edit through a link changes the file that it points to."""
    return [path for place in places for path in (place, Path(os.path.realpath(place)))]
