"""Puts a question to the judge, with what has changed as the material."""

from ralphterm.engine.context import Attempt
from ralphterm.engine.gates.observations import observations
from ralphterm.engine.gates.question import Question
from ralphterm.engine.gates.quoting import LONGEST_DIFF, readable

_PARTICULARS = ("criteria", "goal")


def question_to_judge(attempt: Attempt, remedy: str, **particulars: object) -> Question:
    def prompt(asked_again: str | None) -> str:
        return attempt.run.prompts.render(
            "judge.md",
            **attempt.prompt_values(),
            **(dict.fromkeys(_PARTICULARS) | particulars),
            asked_again=asked_again,
            validation_commands=attempt.run.validation_commands,
            observations=observations(attempt, None),
            diff=readable(attempt.under_review().patch, attempt.folder / "review.diff", LONGEST_DIFF // 2),
        )

    return Question(attempt, "judge", attempt.run.judge, "judge", "judge", prompt, remedy)
