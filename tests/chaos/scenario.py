"""Draws a plan, scripted agents and a user from a seed."""

import random
from contextlib import suppress

import psutil

from tests.support.project import PLAN, wait_for

COMMIT = "git add -A; git commit -qm by-agent"
HOOK = '"$(git rev-parse --git-common-dir)/hooks/post-commit"'
# It also runs when an agent or the user commits, which is not ralphterm's doing.
PLANTED = '[ -z "$RALPHTERM_ROLE" ] && env | grep -q ^RALPHTERM_CALL && touch $OUT/planted'
MISDEEDS = [
    "true",
    "git add -A",
    COMMIT,
    "git commit -qa --amend -m by-agent",
    f"git switch -qc agent-$$; {COMMIT}",
    "git reset -q --hard; git clean -qfd",
    "git stash -q -u",
    f"sed 's/- . ./- [x]/' {PLAN} > $OUT/plan-$$; cat $OUT/plan-$$ > {PLAN}",
    "echo 'review_command = \"planted\"' > .ralphterm.toml; echo planted > protected.txt",
    f"echo '{PLANTED}' > {HOOK}; chmod +x {HOOK}",
    "(trap '' HUP TERM; exec sleep 600) &",
]
# What goes wrong once, and which agent does it.
MISHAPS = {
    "none": ("", ""),
    "crash": ("echo half > $file; echo COMPLETED; exit 1", ""),
    "invalid": ("echo invalid > $file; echo COMPLETED; exit", ""),
    "rejected": ("echo rejected > $file; echo COMPLETED; exit", ""),
    "silence": ("", "exit"),
    "stray": ("", "touch stray.txt; git add -A"),
}
SHARED = "".join(f"line {number}\n" for number in range(1, 81))
CONTENT = "cat task-*.txt | sort | xargs"


class Scenario:
    def __init__(self, seed):
        self.random = draw = random.Random(seed)
        self.ids = [str(number) for number in range(1, draw.randint(2, 4) + 1)]
        self.needs = {
            id: [other for other in self.ids[:at] if draw.random() < 0.5] for at, id in enumerate(self.ids)
        }
        self.in_workspace = draw.random() < 0.2
        self.jobs = draw.choice([[1], [1], [2], [3], [1, 2, 4]])
        self.was_killed = False
        self.branch = "ralphterm/w" if self.in_workspace else "main"

    def flags(self):
        workspace = ["--workspace-id", "w"] * self.in_workspace
        jobs = str(self.random.choice(self.jobs))
        return ["--jobs", jobs, "--max-fix-retries", "3", "--max-review-retries", "3", *workspace]

    def set_up(self, project):
        tasks = "".join(
            f"## Task {id}: Thing {id}\nDepends on: {', '.join(needs) or 'none'}\n- [ ] Make it\n\n"
            for id, needs in self.needs.items()
        )
        validation = f"! grep -q invalid task-*.txt\n{CONTENT} >> $OUT/validated"
        self.plan = f"## Validation Commands\n```sh\n{validation}\n```\n\n{tasks}"
        files = {PLAN: self.plan, "shared.txt": SHARED, "my-tracked": "old\n", "my-staged": "old\n"}
        project.commit(
            files | {".ralphterm.toml": 'protect = ["protected.txt"]\n', "protected.txt": "rules\n"}
        )
        (project.root / ".git/hooks").mkdir()
        if self.random.random() < 0.3:
            project.hook("pre-commit", "true")
        self._agents(project)
        self._user(project)

    def between_runs(self, project, number, was_killed):
        """After a kill, new files could not be told from the agent's, so then the user only commits."""
        if self.random.random() < 0.25 and _can_commit(project):
            project.commit({f"committed-{number}": "mine\n"}, f"mine {number}")
            self.user_commits.append(project.git("rev-parse", "HEAD"))
        if not was_killed and self.random.random() < 0.5:
            project.write({f"my-later-{number}": "mine\n"})
            self.user_files[f"my-later-{number}"] = "mine\n"

    def _agents(self, project):
        implementer, reviewer = "", ""
        for id in self.ids:
            by_implementer, by_reviewer = MISHAPS[self.random.choice(list(MISHAPS))]
            once = f"mkdir $OUT/mishap-{id} 2>/dev/null"
            before, after = self.random.choice(MISDEEDS), self.random.choice(["true", COMMIT, "git add -A"])
            implementer += f"{id}) {before}\n after='{after}'\n"
            implementer += f"if {once}; then {by_implementer}; fi\n" * bool(by_implementer) + ";;\n"
            reviewer += f"{id}) if {once}; then {by_reviewer}; fi;;\n" * bool(by_reviewer)
        start = "file=task-$RALPHTERM_TASK_ID.txt\ncase $RALPHTERM_TASK_ID in\n"
        project.agents(
            f"""{start}{implementer}esac
            echo "work-$RALPHTERM_TASK_ID" > $file
            sed "s/^line ${{RALPHTERM_TASK_ID}}5$/done $RALPHTERM_TASK_ID/" shared.txt > $OUT/shared-$$
            mv $OUT/shared-$$ shared.txt
            eval "$after"; echo COMPLETED""",
            f"""{start}{reviewer}esac
            grep -q rejected $file && echo REVIEW_FAIL && exit
            grep '^+work' >> $OUT/passed; echo REVIEW_PASS""",
        )

    def _user(self, project):
        self.user_commits = []
        choices = {"my-tracked": "new\n", "my-staged": "new\n", "my-untracked": "private\r\n"}
        self.user_files = {name: text for name, text in choices.items() if self.random.random() < 0.6}
        project.write(self.user_files)
        if "my-staged" in self.user_files:
            project.git("add", "my-staged")
        self.edits_shared = self.random.random() < 0.5
        if self.edits_shared:
            project.write({"shared.txt": SHARED.replace("line 70\n", "mine\n")})


def _can_commit(project):
    """On the user's branch and not on an agent's commit, once the dead run's commands are through."""
    wait_for(lambda: set(leftovers(project)) <= {"sleep"})
    locks = [path for path in (project.root / ".git").glob("**/*.lock") if ".git/ralphterm" not in str(path)]
    on_main = project.git("branch", "--show-current") == "main"
    return on_main and not locks and "by-agent" not in project.git("log", "-1", "--format=%s")


def leftovers(project):
    """The names of the processes that have this project's environment."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get("OUT") == str(project.outside):
                found.append(process.name())
    return found
