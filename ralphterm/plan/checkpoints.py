"""Tells from its wording whether a step deletes, drops, deploys, pushes, resets or forces something."""

import re
from itertools import takewhile

from ralphterm.plan.clauses import WRITING_VERB, Clause, clauses

_RISKY_WORD = re.compile(
    r"delete|destroy|drop|deploy|push|reset|force|git |rm -|purge|wipe|apply|helm |pulumi ", re.I
)
_VERB = re.compile(
    r"(?:manually |re-?(?=deploy)|hard[- ]|commit/)?"
    r"(?:(delete|destroy|drop|deploy|push|reset)(?![./(_-]?[^\W_])|(force)[- ](?=\w))",
    re.I,
)
# "DELETE /api/books", "Reset works offline" and "Drop zone layout" have no verb at their start.
_NO_VERB = re.compile(
    r"DELETE (?:/|`|https?:|request|method)|(?i:\w+ (?:is|are|was|has|does|should|must|works?|fails|returns"
    r"|removes|clears|succeeds|requires)\b(?! to)"
    r"|(?:drop (?:zone|down|shadow|target)s?|push notifications?|reset password)\b"
    r"(?! (?:for|of) (?:the|all)\b))"
)
_PREPOSITION = (
    r"(?:from|in|into|on|onto|to|of|for|at|with|without|by|via|using|after|before|when|once|if|so|that|which"
    r"|about|as|above|below|under|inside|behind|between|over|now|again|too)"
)
_OBJECT_END = re.compile(
    rf"(?:^| ){_PREPOSITION}(?: |$)|(?<!the) (?:holding|containing|storing|backing|named|called) ", re.I
)
_CODE_NOUN = re.compile(
    r"(?:comment|docstring|todo|field|import|export|variable|constant|function|method|class|type|interface"
    r"|parameter|param|argument|attribute|property|properties|prop|annotation|decorator|line|statement|call"
    r"|code|logic|helper|wrapper|shim|alias|flag|option|prefix|suffix|check|assertion|test|case|fixture|mock"
    r"|dependency|dependencies|support|reference|mention|paragraph|sentence|whitespace|warning|handler|hook"
    r"|listener|callback|endpoint|route|api|operation|action|mutation|command|subcommand|feature|flow"
    r"|functionality|button|form|dialog|modal|menu|page|screen|view|component|widget|link|icon|indicator"
    r"|confirmation|notification|event|ui|counter|timer|position|cursor|selection|focus|filter|hotkey"
    r"|shortcut|input|error|render|re-render|enum|struct|trait|macro|keyword|cast|block|loop|guard|condition"
    r"|regex|getter|setter|constructor|declaration|definition|stub|middleware|handling|logging|print|comma"
    r"|semicolon|slash|header|selector|css|style|pagination|buffer)(?:e?s)?",
    re.I,
)
# With one of these before it, the name of a piece of code means data or something that is running.
_NOT_SOURCE = re.compile(
    r"\b(?:production|prod|staging|deployed|(?-i:Lambda)|materiali[sz]ed|dns"
    r"|all (?:the )?(?:user|customer|audit|stored|old))s?\b",
    re.I,
)
_TO_A_COLLECTION = re.compile(r"\bonto |\b(?:in)?to (?:\S+ ){0,2}(?:array|list|stack|queue|vector|clients)\b")
_IDENTIFIER = re.compile(r"[a-z]+[A-Z]\w*|[\w.]+\(.*\)|--[\w-]+")
# A field or a comment in one of these is data.
_IN_A_STORE = re.compile(
    r"\b(?:from|in|on) (?:\S+ ){0,3}?(?:production|prod|staging|database|db|table|collection|bucket"
    rf"|cluster)s?(?: `[0-9]+`)?(?:$| {_PREPOSITION} )",
    re.I,
)
# Code is what gets deployed, so only these show that "deploy" is no verb.
_DEPLOY_AS_NOUN = re.compile(
    r"(?:script|button|command|guide|workflow|pipeline|step|job|key|hook|status|checklist|instruction"
    r"|documentation)s?\b(?! to\b)",
    re.I,
)
_GIT_THINGS = (
    r"(?:changes?|commits?|branch(?:es)?|fix(?:es)?|tags?|work|code|it|them|everything|updates|origin|main"
    r"|master|upstream|remote|github|gitlab|fork|repo|repository|pr)"
)
_GIT_PUSH = re.compile(
    rf"(?:git |force[- ]|manually )?push(?:$| -| (?:\S+ ){{0,3}}?{_GIT_THINGS}"
    r"(?:$| `[0-9]+`$| (?:for|so|with) )"
    rf"| (?:\S+ ){{0,4}}?to (?:(?:\S+ ){{0,2}}?{_GIT_THINGS}\b(?! (?:container |package )?registry| queue)"
    r"|trigger\b|`[0-9]+`$)| origin\b)",
    re.I,
)
# "Force" is a danger where it forces one of these. In "Force HTTPS redirects" it means enforce.
_FORCED_ACT = re.compile(
    r"(?:re-?)?(?:delet|destroy|drop|deploy|push|reset|remov|overwrit|merg|rebas|checkout|updat|upgrad|install"
    r"|migrat|publish|releas|unlock|kill|stop|start|boot|sync|clean|apply|roll-?back|failover)(?:e|al|ion|ment)?",
    re.I,
)
_RUNNING_THING = re.compile(
    r"(?:cluster|database|db|table|bucket|volume|environment|infrastructure|server|stack|vm|resource)s?", re.I
)
_TEXT = r"(?:section|guide|doc|documentation|chapter|note|paragraph|tutorial|readme|runbook|article|manual)s?"
_LISTS_FEATURES = re.compile(
    rf"^(?:support|handle|describe|explain)\b|\b{_TEXT} (?:on|about|covering|describing|explaining) ", re.I
)
_IN_A_TEXT = re.compile(rf"(?:in|to) (?:the )?(?:{_TEXT}(?:\.md)?$)|in `", re.I)
_OWN_ACT = re.compile(r"(?:commit|tag|merge|rebase)\b", re.I)

# A relative path in the repository, from which git can bring the file back.
_SOURCE_PATH = re.compile(
    r"(?!/|.*\.\./|(?:.*/)?(?:data|uploads?|backups?|media|storage)/)[\w./@()\[\]+-]+"
    r"\.(?:pyi?|[cm]?[jt]sx?|vue|svelte|go|rs|rb|php|java|kt|scala|swift|dart|cs|[ch](?:pp)?|cc|exs?|lua|sh"
    r"|s?css|html)"
)
_NAMES_A_FILE = re.compile(
    r"(?:(?:the|old|unused|obsolete|legacy|deprecated|empty|source|test|files?|modules?|scripts?) )*(\S+)"
    r"(?: (?:file|module|script))?(?: entirely| from the (?:repo|repository|project|codebase))?",
    re.I,
)
_UNUSED = re.compile(
    r"(?:it is |it's |which is )?(?:unused|obsolete|dead code|no longer (?:used|needed))", re.I
)
_EVENT = (
    r"(?:(?:log|sign)[- ]?(?:in|out|up)|start-?up|shutdown|exit|close|(?:un)?mount|(?:re)?load|save|submit"
    r"|click|cancel|(?:dis|re)?connect|expiry|expiration|timeout|(?:each|every) (?:request|tick|frame))"
)
# What makes the program act. In "when the user confirms" and "when it is done", the agent is to act.
_TRIGGER = re.compile(
    rf" (?:(?:up)?on (?:user |app |page )?{_EVENT}$|(?:whenever|each time|every time) (?:an?|the) "
    r"|when an? (?:user|customer|visitor|player|client) "
    r"|when (?:\S+ ){1,4}(?:expires?|is (?:clicked|pressed))$)",
    re.I,
)
# Without the article, "support tickets" and "build logs" would count too.
_OTHER_ORDER = re.compile(
    rf"(?!remove)(?:{WRITING_VERB.pattern}|run) (?:(?:the|an?|its|their|all|any) |`)", re.I
)
_PATH_OR_ALL = re.compile(r"[/`]|\w\.\w|\b(?:all|everything)\b", re.I)

_RUNS = re.compile(r"(?:re-?)?(?:run|execute|invoke)\b|use$", re.I)
_BY_MEANS_OF = re.compile(r"\b(?:with|via|using|running)$", re.I)
_NOTHING_OR_DO = re.compile(r"(?:(?:do|apply|call|perform|issue)(?: an?)?)?", re.I)
_GIT_PUSH_COMMAND = re.compile(r"git (?:-[cC] \S+ )*push\b(?!.*--dry-run)")
_BEFORE_PROGRAM = re.compile(r"^(?:\$ |sudo |\w+=\S* )*")
# The arguments of these are names or text.
_HARMLESS_COMMAND = re.compile(
    r"(?:grep|rg|echo|cat|ls|man|cd|mkdir|touch|chmod|(?:ba)?sh -n"
    r"|git (?:add|commit|log|diff|grep|stash push)"
    r"|(?:\S+ ){0,2}(?:pytest|jest|vitest|test|shellcheck|mypy|ruff|eslint))(?: |$)|.* --(?:dry-run|help)\b"
)
_RISKY_SUBCOMMAND = re.compile(
    r"(?:\S*[:/])?(?:delete|destroy|purge|wipe|drop|deploy|push|reset)(?:db|[:-]\S+|\.sh|\.py)?"
)
_RISKY_COMMAND = re.compile(
    r" --(?:force|delete)\b|^rm -\w*[rR]|^git (?:branch -D|clean -\w*f)"
    # What these tools call a deployment.
    r"|^(?:terraform|tofu|terragrunt|kubectl|helm|pulumi) "
    r"(?:\S+ ){0,2}?(?:apply|up|upgrade|(?:un)?install)(?: |$)"
    r"|\b(?i:DROP (?:TABLE|DATABASE|SCHEMA|COLUMN)|DELETE FROM)\b"
)
_UNQUOTED_RM = re.compile(r"(?:run )?(?:sudo )?rm -\w*r", re.I)
# The program and its subcommands are among this many words that are no options.
_COMMAND_WORDS = 4


def is_risky(step: str) -> bool:
    """Return whether a clause of the step, or a command that it runs, does something hard to undo."""
    if not _RISKY_WORD.search(step):
        return False
    parts = clauses(step)
    return any(_UNQUOTED_RM.match(each.text) for each in parts) or any(
        _orders_risky_act(parts, index) or any(map(_is_risky_command, commands_run(parts, index)))
        for index in range(len(parts))
    )


def is_git_push(parts: list[Clause], index: int) -> bool:
    """Return whether this clause pushes to a git remote."""
    if any(map(_GIT_PUSH_COMMAND.match, commands_run(parts, index))):
        return True
    return bool(_GIT_PUSH.match(parts[index].text)) and _orders_risky_act(parts, index)


def commands_run(parts: list[Clause], index: int) -> list[str]:
    """Return each command of the code spans that this clause runs, and does not only write about."""
    clause = parts[index]
    lead = next((each.text for each in parts[index::-1] if not each.text.startswith("`")), "")
    is_writing = bool(clause.joint or lead is clause.text) and bool(WRITING_VERB.match(lead))

    def is_run(before: str, code: str, after: str) -> bool:
        if _RUNS.match(before):
            return True
        # A single word may be any name.
        is_whole = " " in code and (not after or _OBJECT_END.match(after))
        stands_alone = is_whole and _NOTHING_OR_DO.fullmatch(before)
        return not is_writing and bool(stands_alone or _BY_MEANS_OF.search(before))

    return [
        _BEFORE_PROGRAM.sub("", command.strip())
        for before, code, after in clause.code()
        if is_run(before, code, after)
        for command in re.split(r"[;&|]+", code)
    ]


def _is_risky_command(command: str) -> bool:
    if _HARMLESS_COMMAND.match(command):
        return False
    words = [word for word in command.split() if not word.startswith("-")][:_COMMAND_WORDS]
    return any(map(_RISKY_SUBCOMMAND.fullmatch, words)) or bool(_RISKY_COMMAND.search(command))


def _orders_risky_act(parts: list[Clause], index: int) -> bool:
    """Return whether this clause starts with a risky verb, whose object is no piece of code."""
    clause = parts[index]
    text = clause.text.removeprefix("git ")
    found = _VERB.match(text)
    if not found or _NO_VERB.match(text):
        return False
    verb, rest = (found[1] or found[2]).lower(), text[found.end() :].strip()
    before = parts[index - 1].text if clause.joint else ""
    after = parts[index + 1] if index + 1 < len(parts) else None
    if verb == "force":
        return _forces_an_act(rest, is_one_word=found[0].endswith("-"))
    if (not rest or _IN_A_TEXT.match(rest)) and _is_in_list_of_features(parts, index):
        return False
    if verb == "deploy":
        return not _DEPLOY_AS_NOUN.match(rest)
    if verb == "drop" and before.lower().endswith("drag"):
        return False
    if _IN_A_STORE.search(rest) or _NOT_SOURCE.search(_OBJECT_END.split(rest, maxsplit=1)[0]):
        return True
    if verb in ("delete", "drop", "reset") and _only_changes_code(verb, rest, parts, index):
        return False
    noun = _last_word_of_object(rest)
    if noun in ("it", "them") and before:
        noun = _last_word_of_object(before)
    elif not noun and after and after.joint in (",", "and", "or"):
        # "Delete and restore buttons" has one object for both.
        noun = _last_word_of_object(after.text.partition(" ")[2])
        if not _is_code(noun, clause):
            noun = ""
    if verb == "destroy":
        # Code destroys its own objects all the time.
        return bool(_RUNNING_THING.fullmatch(noun))
    if verb == "drop" and noun.lower() in ("view", "views"):
        return True
    if verb == "push":
        if noun and _is_code(noun, clause) and not (rest and _GIT_PUSH.match(text)):
            return False
        return not _TO_A_COLLECTION.search(rest)
    if not noun:
        # In "Support create, update and delete" it names a feature.
        return clause.joint in ("", ":", "then", "and then")
    return not _is_code(noun, clause)


def _only_changes_code(verb: str, rest: str, parts: list[Clause], index: int) -> bool:
    """Return whether the sentence deletes source files, or says what the program does at some event."""
    clause = parts[index]
    # These may be further objects of the verb, as in "Delete a.py and the uploads".
    following = list(takewhile(lambda each: each.joint not in ("", "then", "and then"), parts[index + 1 :]))
    if not rest and following and following[0].joint == ":":
        rest = following.pop(0).text
    is_code = _describes_behaviour(rest) or (verb != "reset" and _is_source_file(rest, clause))
    return is_code and all(map(_names_no_data, following))


def _is_source_file(words: str, clause: Clause) -> bool:
    found = _NAMES_A_FILE.fullmatch(words)
    path = found[1] if found else ""
    return bool(_SOURCE_PATH.fullmatch(clause.spans.get(path.strip("`"), path)))


def _describes_behaviour(words: str) -> bool:
    """Return whether the words are like "expired sessions on login", and name no file or store of data."""
    trigger = _TRIGGER.search(words)
    if not trigger or _NOT_SOURCE.search(words) or _PATH_OR_ALL.search(words):
        return False
    return not any(map(_RUNNING_THING.fullmatch, words.split()))


def _names_no_data(clause: Clause) -> bool:
    """Return whether a clause is an order of its own, or plainly adds no data to the verb's objects."""
    text = clause.text
    if _NOT_SOURCE.search(text) or _IN_A_STORE.search(text):
        return False
    if _OTHER_ORDER.match(text):
        return True
    if _UNUSED.fullmatch(text) or re.fullmatch(_EVENT, text) or _is_source_file(text, clause):
        return True
    return not _OBJECT_END.search(text) and _is_code(_last_word_of_object(text), clause)


def _forces_an_act(rest: str, is_one_word: bool) -> bool:
    """Return whether what follows "force" is an act, as in "Force-close" or "Force a password reset"."""
    first = rest.split()[0]
    if is_one_word:
        return not first.endswith("ed")
    return any(map(_FORCED_ACT.fullmatch, (first, _last_word_of_object(rest))))


def _is_in_list_of_features(parts: list[Clause], index: int) -> bool:
    """Return whether a word is in a list such as "Support email and push" or "Add jobs (test, deploy)"."""
    start = next((n for n in range(index, 0, -1) if parts[n].joint in ("", "then", "and then")), 0)
    earlier = parts[start:index]
    if not earlier or parts[index].joint not in (",", "and", "or") or _OWN_ACT.match(earlier[-1].text):
        return False
    brackets = [each.joint for each in earlier if each.joint in ("(", ")")]
    return brackets[-1:] == ["("] or any(_LISTS_FEATURES.search(each.text) for each in earlier)


def _last_word_of_object(words: str) -> str:
    """Return the noun that says what the object is: "comment" for "the stale comment in `a.py`"."""
    phrase = _OBJECT_END.split(words, maxsplit=1)[0].split()
    # In "the function `parse`" and "the form state", the last word does not say what kind of thing it is.
    is_vague = len(phrase) > 1 and phrase[-1].startswith(("`", '"', "state", "value", "rule"))
    if is_vague and _CODE_NOUN.fullmatch(phrase[-2]):
        return phrase[-2]
    return phrase[-1] if phrase else ""


def _is_code(noun: str, clause: Clause) -> bool:
    if noun.startswith("`"):
        return bool(_IDENTIFIER.fullmatch(clause.spans.get(noun.strip("`"), "")))
    return bool(_CODE_NOUN.fullmatch(noun) or _IDENTIFIER.fullmatch(noun))
