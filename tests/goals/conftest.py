import json

import pytest

STEP = 'echo step >> steps.txt; echo "Took a step"; echo COMPLETED'


class Goals:
    """The reviewer passes every turn, and is the judge too."""

    def __init__(self, project):
        self.project = project

    def agents(self, judge, implementer=STEP):
        self.project.agents(implementer, f"[ $RALPHTERM_ROLE = judge ] || exec echo REVIEW_PASS\n{judge}")

    def arguments(self, *flags, condition="There are enough steps"):
        return ["goal", "start", condition, *self.project.agent_flags, *flags]

    def start(self, *flags, condition="There are enough steps", **options):
        return self.project.cli(*self.arguments(*flags, condition=condition), **options)

    @property
    def status(self):
        return json.loads(self.project.cli("goal", "status", "--json").stdout)


@pytest.fixture
def goals(project):
    return Goals(project)
