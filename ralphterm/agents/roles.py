"""Chooses the agent for each role, from flags, built-in names and profiles."""

import os
import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path
from string import Template

from ralphterm.agents.acp.adapter import Acp
from ralphterm.agents.acp.presets import PRESETS, adapter_for
from ralphterm.agents.agent import Agent
from ralphterm.agents.built_in import ADAPTERS
from ralphterm.config import Profile, Settings
from ralphterm.errors import Refusal
from ralphterm.process.environment import find_program
from ralphterm.text import one_line


class AgentResolver:
    """Turns the names and commands in the settings into agents."""

    def __init__(self, settings: Settings, cwd: Path, env: Mapping[str, str]) -> None:
        self._settings, self._cwd, self._env = settings, cwd, env

    def roles(self, independent: bool = True) -> tuple[Agent, tuple[Agent, ...]]:
        """Return the implementer and the reviewers.

        If `independent`, a reviewer that is the same command as the implementer is refused.
        """
        settings = self._settings
        implementer = self._implementer()._replace(escalate=self._escalate())
        reviewers = (
            *(self.named(name, settings.review_model) for name in settings.review_agent),
            *(self._custom(command, self._env) for command in settings.review_command),
        )
        if settings.require_review and not reviewers:
            raise Refusal(
                "--require-review is set, but there is no reviewer.",
                "Add --review-agent NAME or --review-command CMD.",
            )
        if independent:
            self._require_independent(implementer, reviewers)
        return implementer, reviewers

    def planner(self) -> Agent:
        """Return the configured planner, or else the implementer."""
        return self.named(self._settings.planner, None) if self._settings.planner else self._implementer()

    def judge(self, reviewers: tuple[Agent, ...]) -> Agent:
        """Return the configured judge, or else the first reviewer, or else the implementer."""
        if self._settings.judge or "judge" in self._settings.profiles:
            return self.named(self._settings.judge or "judge", None)
        return reviewers[0] if reviewers else self._implementer()

    def named(self, name: str, model: str | None, falling_back_from: tuple[str, ...] = ()) -> Agent:
        """Return the agent of the profile with this name, or else the built-in agent."""
        profile = self._settings.profiles.get(name)
        if not profile:
            return self._built_in(name, model, self._env)
        if name in falling_back_from:
            circle = " -> ".join((*falling_back_from, name))
            raise Refusal(
                f"The profiles fall back on each other in a circle: {circle}.",
                "Remove `fallback` from one of these profiles.",
            )
        variables = profile_variables(name, profile, self._env)
        env = {**self._env, **variables}
        if profile.command:
            agent = self._custom(profile.command, env)
            agent = agent._replace(label=name, words=(*agent.words, *profile.args))
        else:
            if profile.acp:
                agent = self._over_acp(profile.acp, model or profile.model, env)
                agent = agent._replace(words=(*agent.words, *profile.args))
            else:
                agent = self._built_in(profile.agent or name, model or profile.model, env)
                agent = agent._replace(arguments=profile.args)
            agent = agent._replace(label=f"{name}: {agent.label}", effort=profile.effort, tools=profile.tools)
            if (
                agent.effort
                and agent.adapter
                and agent.effort not in (agent.adapter.efforts or [agent.effort])
            ):
                raise Refusal(
                    f"The profile `{name}` has the effort `{agent.effort}`, which its agent does not take.",
                    f"Use one of {', '.join(agent.adapter.efforts)}.",
                )
        if profile.wrapper:
            agent = agent._replace(wrapper=self._custom(profile.wrapper, env))
        if profile.fallback:
            agent = agent._replace(fallback=self.named(profile.fallback, None, (*falling_back_from, name)))
        return agent._replace(variables=tuple(variables.items()))

    def _require_independent(self, implementer: Agent, reviewers: tuple[Agent, ...]) -> None:
        implementing = {agent.identity(self._cwd) for agent in implementer.with_fallbacks()}
        stronger = implementer.escalate.with_fallbacks() if implementer.escalate else []
        for reviewer in (agent for first in reviewers for agent in first.with_fallbacks()):
            if reviewer.identity(self._cwd) in implementing:
                who = "the implementer or its fallback" if implementer.fallback else "the implementer"
                raise Refusal(
                    f"The reviewer is the same command as {who} ({one_line(reviewer.label)}), "
                    "so its review would not be independent.",
                    "Choose another reviewer, or give a built-in one another model with --review-model.",
                )
            if reviewer.identity(self._cwd) in {agent.identity(self._cwd) for agent in stronger}:
                raise Refusal(
                    f"The reviewer ({one_line(reviewer.label)}) is the same command as the implementer's "
                    "`escalate` or its fallback, so it would review its own work.",
                    "Give `escalate` or the reviewer another agent or model.",
                )

    def _escalate(self) -> Agent | None:
        """Return the agent that the implementer's profile escalates to, if it names one."""
        name = self._settings.agent or "claude"
        profile = self._settings.profiles.get(name)
        if self._settings.agent_command or not (profile and profile.escalate):
            return None
        if profile.escalate == name:
            raise Refusal(
                f"The profile `{name}` escalates to itself.", "Name a stronger profile, or remove `escalate`."
            )
        return self.named(profile.escalate, None)

    def _implementer(self) -> Agent:
        settings = self._settings
        if settings.agent_command:
            return self._custom(settings.agent_command, self._env)
        return self.named(settings.agent or "claude", settings.model)

    def _built_in(self, name: str, model: str | None, env: Mapping[str, str]) -> Agent:
        if name in ADAPTERS:
            adapter = ADAPTERS[name]
            words: tuple[str, ...] = (adapter.program,)
        else:
            adapter = preset = self._preset(name)
            words = (preset.program, *preset.protocol_arguments)
        label = f"{name} ({model})" if model else name
        return Agent(label, words, find_program(adapter.program, self._cwd, env), adapter, model)

    def _preset(self, name: str) -> type[Acp]:
        if name in PRESETS:
            return PRESETS[name]
        if name in self._settings.profiles:
            raise Refusal(
                f"The profile `{name}` names no built-in agent.", "Give it an `agent`, `acp` or a `command`."
            )
        raise Refusal(
            f"There is no built-in agent or profile `{name}`.",
            f"Use one of {', '.join(dict.fromkeys((*ADAPTERS, *PRESETS, *self._settings.profiles)))}, "
            "or give any program with --agent-command or --review-command.",
        )

    def _over_acp(self, command: str, model: str | None, env: Mapping[str, str]) -> Agent:
        agent = self._custom(command, env)
        label = f"{command} ({model})" if model else command
        return agent._replace(label=label, adapter=adapter_for(agent.words[0]), model=model)

    def _custom(self, command: str, env: Mapping[str, str]) -> Agent:
        try:
            words = [
                os.path.expanduser(word) if word.startswith("~/") else word for word in shlex.split(command)
            ]
        except ValueError as error:
            raise Refusal(f"Cannot split the command `{command}`: {error}.", "Check its quotes.") from None
        return Agent(command, tuple(words), find_program(words[0], self._cwd, env))


def profile_variables(name: str, profile: Profile, env: Mapping[str, str]) -> dict[str, str]:
    """Return a profile's variables with `$NAME` filled in, so that a key need not be in the config."""
    try:
        return {variable: Template(value).substitute(env) for variable, value in profile.env.items()}
    except KeyError as missing:
        raise Refusal(
            f"The profile `{name}` uses ${missing.args[0]}, which is not set.",
            "Set it, or write `$$` for a dollar sign.",
        ) from None
    except ValueError:
        raise Refusal(
            f"A variable of the profile `{name}` has a stray `$`.", "Write `$$` for a dollar sign."
        ) from None


def require_enforceable(settings: Settings, agents: Iterable[Agent]) -> None:
    """Refuse a budget of cost or tokens if one of the agents does not report that figure."""
    for agent in agents:
        adapter = agent.adapter
        for flag, limit, figure, is_reported in (
            ("--max-cost", settings.max_cost, "cost", adapter and adapter.reports_cost),
            ("--max-tokens", settings.max_tokens, "tokens", adapter and adapter.reports_tokens),
        ):
            if limit is not None and not is_reported:
                other = "--max-tokens or --max-time" if adapter and adapter.reports_tokens else "--max-time"
                raise Refusal(
                    f"{flag} cannot be enforced, because {one_line(agent.label, 80)} reports no {figure}.",
                    f"Use {other} instead.",
                )
