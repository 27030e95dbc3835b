"""The restore point that a rewind begins with, by which it is undone."""

from ralphterm.engine.custody import keepsakes
from ralphterm.engine.custody.site import Site
from ralphterm.records.rewind_state import Facts, Rewound
from ralphterm.records.work import AcceptedUncommitted, Work


def save_undo_point(
    site: Site,
    title: str,
    current: str,
    rewound: Rewound,
    works: list[Work],
    accepted: AcceptedUncommitted | None,
) -> str:
    """It also holds the trees of the `works` and the `accepted` work that the rewind is about to store."""
    changes = site.objects.changes
    dirty = changes(site.head_tree(), current).keys() & changes(current, rewound.files).keys()
    facts = Facts(
        kind="rewind",
        works=site.store.unfinished(),
        accepted=site.store.read(AcceptedUncommitted),
        exact=site.exact.capture(current, dirty),
        rewound=rewound,
    )
    trees: dict[str, str | None] = {
        "staged": rewound.staged[0],
        "rewound": rewound.files,
        "rewound-staged": rewound.staged[1],
    }
    trees |= {f"rewound-{name}": tree for name, tree in keepsakes.trees_of_accepted(accepted).items()}
    trees["exact"] = site.exact.as_tree(facts.exact)
    for number, work in enumerate((*facts.works, *works), 1):
        trees |= {f"task-{number}-{name}": tree for name, tree in keepsakes.trees_of_work(work).items()}
    head, also_holds = site.head.read().commit, keepsakes.names_of(works, accepted)
    return site.save_facts(title, current, head, facts, trees, also_holds=also_holds)
