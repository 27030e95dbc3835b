"""One rewind. Making a `Rewind` changes nothing, and refuses what no flag allows."""

from typing import Literal

from ralphterm.engine.custody.site import Site
from ralphterm.engine.rewind.catalogue import Catalogue, Point
from ralphterm.engine.rewind.files import Files
from ralphterm.engine.rewind.finishing import finish_rewind
from ralphterm.engine.rewind.route import Route
from ralphterm.engine.rewind.undoing import save_undo_point
from ralphterm.engine.rewind.works import (
    Replacement,
    context_of,
    has_context,
    is_label,
    replacements,
    subject_of,
)
from ralphterm.engine.transfer.standing import as_it_stands
from ralphterm.engine.workspaces import lanes
from ralphterm.engine.workspaces.workspace import Workspace
from ralphterm.errors import Refusal
from ralphterm.records.rewind_state import Jump, Rewinding, Rewound
from ralphterm.records.state import AcceptedUncommitted, Work
from ralphterm.records.trail import Trail
from ralphterm.text import listing
from ralphterm.vcs.obstacles import is_obstructed
from ralphterm.vcs.points import now

Only = Literal["code", "context"]


class Rewind:
    def __init__(self, site: Site, catalogue: Catalogue, point: Point, only: Only | None) -> None:
        self._site, self._trail, self.point, self.only = site, Trail(site.store), point, only
        self._replaced = replacements(point, catalogue.points, site.store.unfinished())
        self.route: Route | None = None
        self.overlaps: set[str] = set()
        self._overridden: list[str] = []
        self._accepted = site.store.read(AcceptedUncommitted)
        self.files = site.current_tree(), site.current_tree()
        self._staged = site.staged_tree(), site.staged_tree()
        if only == "context":
            works = [each.with_context_only() for each in self._replaced if self._is_open(each)]
        else:
            works = [each.with_code(restores_context=only is None) for each in self._replaced]
            self._plan_code(catalogue, works)
        self._old = [each.now for each in self._replaced if each.now]
        self.works = [work for work in works if has_context(work) or not work.is_empty or work.lane]

    @property
    def changes_context(self) -> bool:
        old, new = (
            {subject_of(work): context_of(work) for work in works if has_context(work)}
            for works in (self._old, self.works)
        )
        return old != new

    def require_no_overlap(self) -> None:
        if self.overlaps:
            raise Refusal(
                f"The rewind overlaps your own edits in {listing(self.overlaps)}.",
                "Move them out of the way, or add --force, "
                "which saves them in a restore point and replaces them.",
            )

    def carry_out(self, token: str) -> str | None:
        """Returns the point that undoes it, or None if all is as at the point already."""
        site, head = self._site, self._site.head.read()
        if not self._changes_anything():
            return None
        for work in self._old if self.route else ():
            if work.lane:
                lanes.take_work_from(site, work)
        route, what = self.route, f"the {self.only} " if self.only else ""
        rewound = Rewound(files=self.files[1], staged=self._staged, overridden=self._overridden)
        title = f"Before rewinding {what}to {self.point.id}"
        undo_point = save_undo_point(site, title, self.files[0], rewound, self.works, self._accepted)
        rewinding = Rewinding(
            token=token,
            undo_point=undo_point,
            branch=head.branch,
            head=(head.commit, route.end if route else head.commit),
            files=self.files,
            staged=self._staged,
            exact=self.point.exact_files_in(site.objects, self.files[1]),
            to_open=route.to_open if route else [],
            to_tick=route.to_tick if route else [],
            accepted=self._accepted,
            old_works=self._old,
            new_works=self.works,
            restores_context=self.only != "code",
            jump=Jump(at=now(), to=self.point.at) if route else None,
        )
        site.store.write(rewinding)
        finish_rewind(site, rewinding)
        return undo_point

    def _is_open(self, replacement: Replacement) -> bool:
        """No later prompt is about a task that is accepted."""
        work, present = replacement.latest, now()
        done = (
            task
            for task in self._trail.accepted
            if subject_of(task) == subject_of(work) and task.at > self.point.at
        )
        return (
            bool(replacement.now)
            or is_label(work.plan)
            or not any(self._trail.was_in_effect(task.at, present) for task in done)
        )

    def _plan_code(self, catalogue: Catalogue, works: list[Work]) -> None:
        site, point, later = self._site, self.point, catalogue.since(self.point)
        self.route = Route(site, self._trail, point, later)
        going = [each.now for each in self._replaced if each.now and each.now.is_in_checkout]
        coming = [work for work, each in zip(works, self._replaced, strict=True) if each.was_laid_out]
        of_run = (other for other in catalogue.points if other.run_id and other.run_id == point.run_id)
        plans = {work.plan for other in (point, *of_run) for work in other.facts.works}
        files = Files(site, point, self.route, going, coming, plans)
        for other in later[1:]:
            if other.facts.joined and self._trail.was_in_effect(other.at, now()):
                files.keep_joined_edits(*other.facts.joined)
        files.finish()
        self.files, self._staged = (files.current, files.tree), (self._staged[0], files.staged)
        self._accepted, self._overridden = files.accepted, sorted(files.overlaps)
        self.overlaps = files.overlaps | self._edits_in_lanes()
        self._require_clear_way()

    def _edits_in_lanes(self) -> set[str]:
        site = self._site
        return {
            str(Workspace(site.caller, work.lane).path / path)
            for each in self._replaced
            if (work := each.now) and work.lane
            for path in site.objects.changes(work.candidate, as_it_stands(site, work).candidate)
        }

    def _require_clear_way(self) -> None:
        site, changes = self._site, self._site.objects.changes(*self.files)
        added = {path: new for path, (old, new) in changes.items() if new and not old}
        if blocked := [
            path
            for path in added
            if is_obstructed(site.root, site.objects, self.files[0], path, added[path], changes)
        ]:
            raise Refusal(
                "The rewind would overwrite files that git ignores, and no restore point holds: "
                f"{listing(blocked)}.",
                "Move them away.",
            )

    def _changes_anything(self) -> bool:
        route, objects = self.route, self._site.objects
        old, new = (
            {
                subject_of(work): objects.changes(work.base, work.candidate)
                for work in works
                if not work.is_empty
            }
            for works in (self._old, self.works)
        )
        moves = route and (
            route.start != route.end or route.to_open or route.to_tick or any(work.lane for work in self._old)
        )
        return (
            bool(moves)
            or old != new
            or self.changes_context
            or any(a != b for a, b in (self.files, self._staged))
        )
