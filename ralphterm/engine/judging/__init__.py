"""The judge: a read-only agent that says whether a goal or a plan's acceptance criteria are met."""
