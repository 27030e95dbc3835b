"""The prompt templates, which a repository can override."""

from functools import lru_cache
from pathlib import Path

from jinja2 import DictLoader, Environment, StrictUndefined, TemplateError, TemplateSyntaxError
from jinja2.meta import find_undeclared_variables

from ralphterm.errors import RalphtermError, Refusal
from ralphterm.text import fenced, one_line

OVERRIDES = ".ralphterm-prompts"
NAMES = ("implementer.md", "reviewer.md", "planner.md", "judge.md", "order.md", "unchanged.md")
# What a loop does with no prompt. It is plain text.
LOOP_PROMPT = "loop.md"
# Older overrides may still use this variable. No commit can come between a task's base and its work.
_ALWAYS_EMPTY: dict[str, object] = {"committed_meanwhile": ""}
# Every prompt but the planner's gets these, whether or not its built-in template uses them.
SHARED_VARIABLES = (
    "task",
    "kind",
    "plan_path",
    "companions",
    "note",
    "request",
    "approval_notes",
    "guidance",
    "user_files",
    "things_to_check",
)
BUILT_IN = Path(__file__).parent / "templates"


class Prompts:
    """The built-in templates, with a repository's overrides checked and laid over them."""

    def __init__(self, root: Path) -> None:
        """Read every template now, so that nothing that an agent writes later can reach a prompt."""
        self._folder = root / OVERRIDES
        sources = {f"built-in/{name}": (BUILT_IN / name).read_text(encoding="utf-8") for name in NAMES}
        sources |= {name: sources[f"built-in/{name}"] for name in NAMES}
        overrides = {path.name: read_prompt(path) for path in self._folder.glob("*.md")}
        self._environment = _environment_for(frozenset((sources | overrides).items()))
        self.overridden = [name for name in NAMES if name in overrides]
        self.unused = sorted(overrides.keys() - {*NAMES, LOOP_PROMPT})
        for name in self.overridden:
            self._check(name, overrides[name], sources[name])

    def render(self, name: str, **values: object) -> str:
        try:
            prompt = self._environment.get_template(name).render(_ALWAYS_EMPTY | values)
        except (TemplateError, TypeError, ValueError, RecursionError) as error:
            raise RalphtermError(
                f"The template {self._folder / name} failed: {one_line(str(error))}.",
                "Correct the template, or remove it to use the built-in one.",
            ) from None
        guidance = str(values.get("guidance", ""))
        if name in self.overridden and guidance not in prompt:
            # `say` must reach the agent also through a template that has no place for it.
            return f"{prompt}\n{guidance}\n"
        return prompt

    def _check(self, name: str, override: str, built_in: str) -> None:
        """Refuse an override that has a syntax error or uses an unknown variable."""
        try:
            used = find_undeclared_variables(self._environment.parse(override))
            known = find_undeclared_variables(self._environment.parse(built_in))
            self._environment.get_template(name)
        except TemplateSyntaxError as error:
            raise Refusal(
                f"{self._folder / name}, line {error.lineno}: {error.message}", "Correct the Jinja template."
            ) from None
        if name != "planner.md":
            known.update(SHARED_VARIABLES)
        if unknown := used - known - _ALWAYS_EMPTY.keys():
            raise Refusal(
                f"{self._folder / name} uses `{min(unknown)}`, which ralphterm does not provide.",
                f"Use only: {', '.join(sorted(known))}.",
            )


def read_prompt(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError):
        raise Refusal(f"Cannot read {path} as UTF-8 text.", "Save it as a readable UTF-8 file.") from None


@lru_cache(maxsize=4)
def _environment_for(sources: frozenset[tuple[str, str]]) -> Environment:
    """Return the environment for these named templates. A loop's passes share it, to compile them once."""
    environment = Environment(
        loader=DictLoader(dict(sources)),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )
    environment.filters["fenced"] = fenced
    return environment
