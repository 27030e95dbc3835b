"""Makes a prompt reach Gemini's model whole, with the files that it names."""

import os
import re
import shutil
from pathlib import Path

# Gemini takes `@word` for any file with that word in its name. It attaches the file and writes its path in
# place of the word, so a diff with `@property` would no longer be the diff. Only a backslash stops it.
ESCAPE_NOTE = (
    "A backslash was put before every at sign in this message, only to carry it to you. "
    "It is in no file, diff or command, so read each without it.\n\n"
)


def without_mentions(prompt: str) -> str:
    return ESCAPE_NOTE + prompt.replace("@", "\\@") if "@" in prompt else prompt


def with_readable_copies(prompt: str, attachments: Path, copies: Path) -> str:
    """Its tools refuse the working tree's `.git`, where the records are, even through a link."""

    def copied(found: re.Match[str]) -> str:
        original = Path(os.path.normpath(found[0]))
        if not (original.is_relative_to(attachments) and os.path.isfile(original)):
            return found[0]
        copy = copies / original.relative_to(attachments)
        copy.parent.mkdir(parents=True, exist_ok=True)
        return str(shutil.copyfile(original, copy))

    return re.sub(rf"{re.escape(str(attachments))}/\S*\w", copied, prompt)
