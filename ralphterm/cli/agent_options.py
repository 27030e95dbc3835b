"""The options that every command which starts an agent takes."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from ralphterm.cli import options

T = TypeVar("T")

AGENT_OPTIONS: dict[str, Any] = {
    "agent": options.Agent,
    "agent_command": options.AgentCommand,
    "model": options.Model,
    "require_review": options.RequireReview,
    "review_agent": options.ReviewAgent,
    "review_command": options.ReviewCommand,
    "review_model": options.ReviewModel,
    "planner": options.Planner,
    "judge": options.Judge,
    "max_review_retries": options.MaxReviewRetries,
    "max_fix_retries": options.MaxFixRetries,
    "validate": options.Validate,
    "timeout": options.Timeout,
    "idle_timeout": options.IdleTimeout,
    "max_wait": options.MaxWait,
    "max_time": options.MaxTime,
    "max_cost": options.MaxCost,
    "max_tokens": options.MaxTokens,
    "jobs": options.Jobs,
    "no_speculate": options.NoSpeculate,
    "hold": options.Hold,
    "workspace_id": options.WorkspaceId,
    "tasks_by": options.TasksBy,
}


def with_agent_options(command: Callable[..., T]) -> Callable[..., T]:
    """Adds them to the command, which gets their values as its first argument."""

    @functools.wraps(command)
    def extended(**arguments: Any) -> T:
        return command({name: arguments.pop(name) for name in AGENT_OPTIONS}, **arguments)

    own = list(inspect.signature(command).parameters.values())[1:]
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
        for name, kind in AGENT_OPTIONS.items()
    ]
    vars(extended)["__signature__"] = inspect.Signature([*own, *added])
    extended.__annotations__ = {parameter.name: parameter.annotation for parameter in (*own, *added)}
    return extended
