"""Whatever the order of runs, edits and rewinds, a line that the user typed is lost only by --force."""

import json
import os
import random
import re

import pytest

from ralphterm.git.checkout import Checkout
from ralphterm.state.store import Store
from ralphterm.workspace.copies.registry import CopyEntry
from tests.support.project import PLAN, plan_text

SHARED = "".join(f"line {number}\n" for number in range(1, 61))
# Tasks 1 and 2 change a line each in a tracked file. Task 3 has a new file.
IMPLEMENTER = """
[ $RALPHTERM_TASK_ID = 3 ] && echo work >> new.txt && exit
sed "s/^line $((RALPHTERM_TASK_ID * 20)).*/& changed/" shared.txt > $OUT/$$; cat $OUT/$$ > shared.txt
"""
REVIEWER = 'case "$FAILING" in *$RALPHTERM_TASK_ID*) echo REVIEW_FAIL;; *) echo REVIEW_PASS;; esac'


class User:
    def __init__(self, project, seed):
        self.project, self.dice, self.typed, self.story = project, random.Random(seed), set(), []
        project.commit({PLAN: plan_text(3).replace("- [ ]", "Depends on: none\n- [ ]"), "shared.txt": SHARED})
        project.agents(IMPLEMENTER, REVIEWER)
        # As by rewinding to a bare tree, or by leaving accepted work uncommitted.
        self.took_agents_work = False
        self.checkout = Checkout.around(project.root, project.env)
        self.store = Store.of(self.checkout, project.root)

    def act(self, steps):
        # Work that failed is what an edit can join.
        self.run(failing="123")
        for step in range(steps):
            if not step or self.dice.random() < 0.3:
                self.edit()
            self.dice.choice([self.run, *[self.rewind] * (2 if step else 0)])()
            self.require_kept(self.typed - self.in_checkout() - self.set_aside())
        # What is set aside comes back, unless the run stops to say what is in its way.
        if self.cli(*self.project.run_arguments()).returncode == 0:
            self.require_kept(self.typed - self.in_checkout())
        # Nor has anything of an agent's become the user's.
        self.cli("rewind", self.points()[0].split()[0], "--force")
        left = [
            path.name for path in self.files(self.project.root) if re.search("changed|work", path.read_text())
        ]
        assert not left or self.took_agents_work, "\n".join([f"Left in {left}", *self.story])

    def run(self, failing=None):
        task = self.dice.choice("123")
        flags = self.dice.choice([(), ("--task", task), ("--task", task), ("--skip", task)])
        flags += self.dice.choice([(), (), (), ("--jobs", "2"), ("--no-commit",), ("--verify-only",)])
        flags += ("--max-review-retries", self.dice.choice("0001"))
        self.took_agents_work |= "--no-commit" in flags
        failing = failing or "".join(self.dice.sample("123", self.dice.randint(0, 2)))
        self.story.append(f"the reviewer fails {failing}")
        self.cli(*self.project.run_arguments(*flags), env={"FAILING": failing})

    def edit(self):
        path = self.dice.choice(self.files(self.project.root) * 2 + self.files_in_copies())
        lines, line = path.read_text().splitlines(), f"typed {len(self.story)}"
        at = self.dice.randint(0, len(lines))
        path.write_text("\n".join([*lines[:at], line, *lines[at:], ""]))
        self.typed.add(line)
        self.story.append(f"{line} at {at} in {path}")

    def rewind(self):
        ref, title = self.dice.choice(self.points()).split(" ", 1)
        self.took_agents_work |= title.startswith("As ")
        self.story.append(title)
        in_sight = self.in_checkout()
        done = self.cli("rewind", ref, "--json", *self.dice.choice([(), (), (), ("--only", "code")]))
        if done.returncode == 2 and "--force" in done.stderr and self.dice.random() < 0.4:
            assert json.loads(self.cli("rewind", ref, "--json", "--force").stdout)["overridden"]
            replaced = self.typed - self.in_checkout() - self.set_aside()
            self.require_kept({line for line in replaced if not self.project.saved(line)})
            self.typed -= replaced
        elif "Before rewinding" not in title:
            self.require_kept(in_sight - self.in_checkout())

    def points(self):
        listed = self.project.git("for-each-ref", "--format=%(refname) %(subject)", "refs/ralphterm/points")
        return listed.splitlines()

    def cli(self, *arguments, **options):
        done = self.project.cli(*arguments, expect=None, **options)
        words = [word for word in arguments if word not in self.project.agent_flags]
        self.story.append(f"{' '.join(words)}: exit {done.returncode} {done.stderr.strip()[-200:]}")
        return done

    def require_kept(self, lost):
        assert not lost, "\n".join([f"Lost: {lost}", *self.story])

    def files(self, folder):
        return sorted(folder.glob("*.txt"))

    def files_in_copies(self):
        kept = sorted(work.copy_name for work in self.store.unfinished() if work.copy_name)
        return [path for name in kept for path in self.files(CopyEntry(self.checkout, name).root)]

    def typed_in(self, texts):
        return self.typed & {line for text in texts for line in text.splitlines()}

    def in_checkout(self):
        return self.typed_in(path.read_text() for path in self.files(self.project.root))

    def set_aside(self):
        aside = [work for work in self.store.unfinished() if not work.in_checkout]
        diffs = [self.project.git("diff", "--output-indicator-new=\t", w.base, w.candidate) for w in aside]
        in_copies = [path.read_text() for path in self.files_in_copies()]
        return self.typed_in([*(diff.replace("\t", "") for diff in diffs), *in_copies])


# To search further, set SEEDS to a range such as 0-200.
FIRST, LAST = map(int, os.environ.get("SEEDS", "2-2").split("-"))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(FIRST, LAST + 1))
def test_no_line_of_the_users_is_lost(project, seed):
    User(project, seed).act(steps=7)
