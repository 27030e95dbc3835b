"""What a rewind would do, for a person who is choosing a point."""

from dataclasses import dataclass

from ralphterm.engine.custody.site import Site
from ralphterm.engine.rewind.catalogue import Catalogue
from ralphterm.engine.rewind.outcome import prompt_of
from ralphterm.engine.rewind.rewind import Rewind
from ralphterm.errors import RalphtermError
from ralphterm.secrets import Secrets
from ralphterm.text import counted, listing
from ralphterm.vcs.patches import patch_between, without_binary_data

_MOST_FILES = 200


@dataclass(frozen=True)
class Preview:
    summary: str
    # Why the code cannot be rewound as things stand.
    obstacle: str | None
    diff: str
    prompt: str | None


def preview(site: Site, catalogue: Catalogue, secrets: Secrets, point_id: str) -> Preview:
    point, objects = catalogue.choose(point_id), site.objects
    obstacle, summary, (old, new) = None, "", (site.current_tree(), point.tree)
    try:
        rewind = Rewind(site, catalogue, point, None)
        summary, (old, new) = _summary(site, rewind), rewind.files
        if rewind.overlaps:
            obstacle = f"It overlaps your own edits in {listing(rewind.overlaps)}, so it needs --force."
    except RalphtermError as refusal:
        obstacle = refusal.cause
    paths = sorted(objects.changes(old, new))
    patch = patch_between(objects, old, objects.take_from(old, new, paths[:_MOST_FILES]), secrets)
    more = f"And {counted(len(paths) - _MOST_FILES, 'more file')}." if len(paths) > _MOST_FILES else ""
    diff = without_binary_data(patch).decode(errors="replace") + more
    return Preview(summary, obstacle, diff, prompt_of(site, point))


def _summary(site: Site, rewind: Rewind) -> str:
    assert rewind.route
    counts = {
        "changes {}": (site.objects.changes(*rewind.files), "file"),
        "drops {}": (rewind.route.dropped, "commit"),
        "brings back {}": (rewind.route.returning, "commit"),
        "opens {}": (rewind.route.to_open, "task"),
    }
    parts = [phrase.format(counted(len(items), noun)) for phrase, (items, noun) in counts.items() if items]
    parts += ["changes the context"] * rewind.changes_context
    return f"Rewinding {', '.join(parts) or 'changes nothing'}."
