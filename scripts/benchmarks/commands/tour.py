"""Every command, in an order in which each has something to work on. A new command needs a line here."""

from functools import partial

from scripts.benchmarks.commands.scene import BASE, Scene
from scripts.benchmarks.commands.steps import (
    Step,
    after,
    during,
    in_another_clone,
    in_sandbox,
    until_first_screen,
    with_first_id_of,
    with_github,
    without,
)

HELD = 3

showing = partial(Step, only_shows=True)

VERSION = showing("--version", prints="ralphterm")
TOUR = (
    Step("run", "plan", "passed", then=Scene.add_history),
    showing("--help", prints="Commands:"),
    showing("run --dry-run", "next", "Write part 1"),
    showing("status", prints="passed"),
    showing("logs", prints="Write part 1"),
    showing("logs --task ID", "1", "COMPLETED"),
    showing("report", prints="report.html"),
    showing("report --markdown", prints="Write part 1", shows_history=True),
    showing("plan show", "next", "Write part 1"),
    showing("plan list", prints="next.md"),
    showing("rewind", prints="Before attempt", shows_history=True),
    Step("workspace create", "one", "is ready"),
    showing("workspace list", prints="ralphterm/one", shows_history=True),
    Step("workspace cleanup", "one", "Removed"),
    Step("review", f"--base {BASE}", "passed"),
    Step("run --task ID", "1 next", "passed"),
    Step("rewind POINT", prints="Rewound", timed=with_first_id_of("rewind")),
    Step("run --sandbox", "confined", "run in the sandbox", in_sandbox("confined")),
    Step("say", "Hurry --to next", "get this"),
    Step("pause", prints="will hold", timed=during("run next")),
    Step("plan import", "../prd.json", "Drafted"),
    Step("plan new", "draft", "Drafted"),
    Step("plan review", "draft", "kept as it is", timed=until_first_screen),
    Step("plan comment", "draft 7 Shorter", "Pending comments"),
    Step("plan revise", "draft", "round 2"),
    Step("plan ask", "draft Why", "Draft"),
    Step("plan reject", "draft --reason Again", "Planned again"),
    Step("plan step add", "draft 7 Check", "+- [ ] Check"),
    Step("plan step edit", "draft 8 Test", "+- [ ] Test"),
    Step("plan step drop", "draft 8", "-- [ ] Test"),
    Step("plan step checkpoint", "draft 7", "[checkpoint]"),
    Step("plan approve", "draft --comments drop", "Approved"),
    Step("plan move", "draft moved.md", "is now moved.md"),
    Step("plan forget", "moved.md", "Nothing is stored", without("moved.md")),
    Step("goal start", "Done", "passed"),
    showing("goal status", prints="Goal achieved"),
    Step("sign-off reject", "goal --reason No", "sent back", after("goal start Done --edits review", HELD)),
    Step("sign-off approve", "goal", "signed off", after("goal resume", HELD)),
    Step("goal resume", prints="passed"),
    Step("goal pause", prints="is paused", timed=during("goal start Done")),
    Step("goal clear", prints="is cleared"),
    Step("loop start", "Tidy --max-passes 1", "has made its passes"),
    showing("loop list", prints="no loops"),
    Step("loop cancel", prints="cancelled", timed=during("loop start Tidy", with_first_id_of("loop list"))),
    Step("doctor", "next", "passes on the untouched code"),
    Step("state export", "../state", "Exported"),
    Step("state import", "../state", "Imported", timed=in_another_clone),
    Step("plan import ISSUE", "'#1'", "Drafted", with_github),
    Step("run --pr", "pull", "/pull/1", with_github),
    Step("goal start --pr", "Published", "/pull/", with_github),
    Step("prune", "--older-than 1s", "Removed"),
    Step("init", prints="Wrote"),
)
