"""Merges flags, variables, the repository's config and the user's, in that order."""

import difflib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel, ValidationError

from ralphterm.config.places import CONFIG_NAME, LARGEST_CONFIG, user_config_path, variable_of
from ralphterm.config.settings import TABLES, Settings, keys_of, table_for
from ralphterm.errors import Refusal

# Each of these answers one question, so the first place that answers it does so in full.
ALTERNATIVES = ({"agent", "agent_command"}, {"review_agent", "review_command"})
_COMMA_SEPARATED = {"review_agent", "skip", "protect"}
# By the kind of error that pydantic reports.
_ADVICE = {
    **dict.fromkeys(("int_parsing", "int_type", "int_from_float"), "give a whole number, such as 2"),
    "int_parsing_size": "give a smaller number",
    **dict.fromkeys(("float_parsing", "float_type", "finite_number"), "give a number alone, such as 2.50"),
    **dict.fromkeys(("bool_parsing", "bool_type"), "give true or false"),
    "greater_than": "give a number above {gt:g}",
    "greater_than_equal": "give {ge} or more",
    "less_than_equal": "give {le} or less",
    "string_type": "give text, in quotes",
    "tuple_type": 'give a list, such as ["a", "b"]',
    "string_pattern_mismatch": "give a variable a name with no `=` in it",
}


class _Layer(NamedTuple):
    values: dict[str, Any]
    # How a key is spelled in this place, for messages.
    spelling: str

    def name(self, key: str) -> str:
        return self.spelling.format(key=key, flag=key.replace("_", "-"), variable=key.upper())


def load_settings(flags: Mapping[str, Any], env: Mapping[str, str], root: Path | None) -> Settings:
    given = _Layer({key: value for key, value in flags.items() if value not in (None, [], ())}, "--{flag}")
    invocation = [given, _Layer(variables_as_flags(env), "RALPHTERM_{variable}")]
    files = [_file(path) for path in (root and root / CONFIG_NAME, user_config_path(env)) if path]
    table = table_for({key for layer in invocation + files for key in layer.values})
    merged: dict[str, Any] = {}
    for layer in reversed(invocation + files):
        _check(layer, table)
        for keys in ALTERNATIVES:
            if keys & layer.values.keys():
                merged = {key: value for key, value in merged.items() if key not in keys}
        tables = TABLES.keys() & layer.values.keys()
        merged |= layer.values | {name: merged.get(name, {}) | layer.values[name] for name in tables}
    profiles = merged.get("profiles", {})
    # A model in a config file is for agents that name none. A flag or a variable outranks a profile.
    for key, role in (("model", "agent"), ("review_model", "review_agent")):
        names = merged.get(role, [])
        used = [profiles.get(name, {}) for name in ([names] if isinstance(names, str) else names)]
        if (
            used
            and all("model" in profile for profile in used)
            and not any(key in layer.values for layer in invocation)
        ):
            merged.pop(key, None)
    # Validation adds up: a flag must not be able to drop the config's commands.
    if "validate" in merged:
        merged["validate"] = _first_commands(files) + _first_commands(invocation)
    values = dict(table.model_validate(merged))
    given_keys = frozenset(key for layer in invocation for key in layer.values)
    if "hold" not in given_keys and (hold := profiles.get(merged.get("agent"), {}).get("hold")):
        values["hold"] = hold
    settings = Settings.model_construct(**values)
    settings._given = given_keys & {"edits"}
    return settings


def as_given(flags: Mapping[str, Any], env: Mapping[str, str], root: Path | None) -> dict[str, Any]:
    """Unchecked, from every place that can be read. For what must work even if the settings are refused."""
    values: dict[str, Any] = {}
    for path in filter(None, (user_config_path(env), root and root / CONFIG_NAME)):
        with suppress(Refusal):
            values |= _file(path).values
    return (
        values | variables_as_flags(env) | {key: value for key, value in flags.items() if value is not None}
    )


def _first_commands(layers: list[_Layer]) -> list[str]:
    commands: Any = next((layer.values["validate"] for layer in layers if "validate" in layer.values), [])
    return list(commands) if isinstance(commands, list | tuple) else [commands]


def setting_variables(env: Mapping[str, str]) -> dict[str, str]:
    """The values of the variables that are set, by the keys of their settings."""
    return {
        key: value for key in keys_of(Settings) if key not in TABLES and (value := env.get(variable_of(key)))
    }


def variables_as_flags(env: Mapping[str, str]) -> dict[str, Any]:
    return {
        key: [part.strip() for part in value.split(",")] if key in _COMMA_SEPARATED else value
        for key, value in setting_variables(env).items()
    }


def _file(path: Path) -> _Layer:
    spelling = "`{key}` in " + str(path).replace("{", "{{").replace("}", "}}")
    try:
        if path.stat().st_size > LARGEST_CONFIG:
            raise Refusal(f"{path} is larger than 1 MB.", "Check that it is ralphterm's config.")
        text = path.read_text(encoding="utf-8-sig")
        if "\0" in text:
            raise UnicodeError
    except (FileNotFoundError, NotADirectoryError):
        return _Layer({}, spelling)
    except OSError as error:
        raise Refusal(f"Cannot read {path}: {error.strerror}.", "Make it a readable file.") from None
    except UnicodeError:
        raise Refusal(f"{path} is not UTF-8 text.", "Save it as UTF-8.") from None
    import tomllib

    try:
        # As a float, the task id 1.10 would become 1.1.
        return _Layer(tomllib.loads(text, parse_float=str), spelling)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise Refusal(
            f"{path} is not valid TOML: {error}.",
            'Write each setting once, as key = "value" with straight quotes.',
        ) from None


def _check(layer: _Layer, table: type[BaseModel]) -> None:
    if ALTERNATIVES[0] <= layer.values.keys():
        raise Refusal(
            f"{layer.name('agent')} and {layer.name('agent_command')} both name the implementer.",
            "Keep one of them.",
        )
    try:
        table.model_validate(layer.values)
    except ValidationError as errors:
        error = errors.errors()[0]
        path = [part for part in error["loc"] if isinstance(part, str)]
        name = layer.name(".".join(path))
        if error["type"] == "extra_forbidden":
            raise Refusal(f"Unknown setting {name}.", _nearest(path, error["input"])) from None
        advice = _ADVICE.get(error["type"], "").format(**error.get("ctx", {})) or (
            error["msg"].removeprefix("Value error, ").replace("Input should be", "Make it")
        )
        if error["type"] in ("model_type", "dict_type"):
            advice = f"write it as a [{'.'.join(path)}] table"
        raise Refusal(f"{name} cannot be {error['input']!r}.", f"{advice[0].upper()}{advice[1:]}.") from None


def _nearest(path: list[str], value: object) -> str:
    key, nested = path[-1], len(path) > 1
    if nested and key in keys_of(Settings):
        return f"Move it above the [{'.'.join(path[:-1])}] line."
    if not nested and (home := next((name for name, table in TABLES.items() if key in keys_of(table)), None)):
        return f"Move it below a [{home}{'.NAME' * (home == 'profiles')}] line."
    if isinstance(value, dict) and value.keys() & set(keys_of(Settings)):
        return f"Remove the [{'.'.join(path)}] line: settings stand at the top of the file."
    table = TABLES[path[0]] if nested else Settings
    # A field's own name counts too: `validation_commands` is what plans and records call `validate`.
    known = dict(zip(table.model_fields, keys_of(table), strict=True))
    known |= {name: name for name in keys_of(table)}
    nearest = difflib.get_close_matches(key.lower().replace("-", "_"), known, n=1, cutoff=0)
    return f"Did you mean `{known[nearest[0]]}`?"
