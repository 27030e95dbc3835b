"""How a plan's run was started, so that an answer can start it again with the same gates and folder."""

import os
from pathlib import Path
from typing import Any

from ralphterm.model import Model

# In place of a checkout's key: the options of `plan new` and `plan revise`, until the plan is run.
DRAFTED = ""
# No value of these names a command or a file, so they may come from another clone.
_HARMLESS = frozenset(
    {"agent", "model", "review_agent", "review_model", "planner", "judge", "require_review", "final_review"}
    | {"max_review_retries", "max_fix_retries", "timeout", "idle_timeout", "max_wait", "max_time"}
    | {"max_cost", "max_tokens", "jobs", "validation_jobs", "no_speculate", "hold", "edits", "archive"}
    | {"workspace_id", "no_commit", "tasks_by", "task", "skip", "protect", "commit_message"}
)
# No gate depends on these, and they belong to the machine that they were given on.
_LEFT_BEHIND = ("junit", "on_finish")


class Launch(Model):
    at: float
    # From the common git directory, so that it is still found after the project is moved.
    folder: str
    flags: dict[str, Any]
    # The RALPHTERM_ variables, by the keys of their settings.
    variables: dict[str, str]
    # The keys whose values were not kept.
    withheld: list[str] = []
    is_imported: bool = False
    policy_changes: int = 0

    def cwd(self, common_dir: Path) -> Path:
        return Path(os.path.realpath(common_dir / self.folder))

    def as_imported(self) -> "Launch":
        """A state file is not trusted to run a command that nobody here has typed."""
        keys = dict.fromkeys((*self.withheld, *self.flags, *self.variables))
        return self.model_copy(
            update={
                "flags": {key: value for key, value in self.flags.items() if key in _HARMLESS},
                "variables": {key: value for key, value in self.variables.items() if key in _HARMLESS},
                "withheld": [
                    key
                    for key in keys
                    if key not in _LEFT_BEHIND and (key in self.withheld or key not in _HARMLESS)
                ],
                "is_imported": True,
            }
        )
