"""The part of the approval form that shows how the plan was read, as `plan show` does."""

from rich.text import Text

from ralphterm.plan.model import Plan
from ralphterm.ui.plans import plan_parts
from ralphterm.ui.reader.layout import wrap_indented
from ralphterm.ui.reader.widgets import TextView


class ReadingView(TextView, can_focus=False):
    """What a run would do with the plan. What may surprise comes before the list of tasks."""

    DEFAULT_CSS = """
    ReadingView { height: auto; border-bottom: solid $panel; border-subtitle-color: $warning; }
    """

    def __init__(self, plan: Plan) -> None:
        super().__init__(self._wrapped)
        self._lines = _lines(plan)

    def show(self, plan: Plan) -> None:
        self._lines = _lines(plan)
        self.reload()
        self.scroll_home(animate=False, immediate=True)

    def reload(self) -> None:
        super().reload()
        self.border_subtitle = "PgDn and PgUp scroll" if self.virtual_size.height > self.size.height else None

    def _wrapped(self, width: int) -> list[Text]:
        return [row for line in self._lines for row in wrap_indented(Text(), Text("    "), line, width)]


def _lines(plan: Plan) -> list[Text]:
    parts = plan_parts(plan, "How it was read")
    lines = [
        *parts.heading,
        *parts.warnings,
        *parts.validation,
        [("Tasks", "bold")],
        *parts.tasks,
        *parts.criteria,
    ]
    return [Text.assemble(*line) for line in lines if line]
