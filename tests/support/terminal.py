"""A real PTY, and what a person would see in it."""

import os
import re
import select
import termios

from tests.support.project import wait_for

# Only the codes that ralphterm may send. Any other stays in the text, where a test finds it.
CODE = re.compile(r"(\r|\n|\x1b\[(?:\d*A|2K|J|\?7[hl]|[\d;]*m)|\x1b\]9;[^\x1b]*\x1b\\\x07)")


class Terminal:
    def __init__(self, project):
        self.project, self.received = project, b""
        self.ours, self.theirs = os.openpty()
        self.resize(80, 24)
        self.first_settings = self.settings

    def start(self, *flags, **options):
        self.start_command(*self.project.run_arguments(*flags), **options)

    def start_command(self, *arguments, shell=None, **options):
        """`shell` is a script with job control, in which "$@" is the run."""
        through = ("sh", "-mc", shell, "sh") if shell else ()
        options = dict.fromkeys(("stdin", "stdout", "stderr"), self.theirs) | options
        self.process = self.project.start(*arguments, through=through, takes_terminal=True, **options)

    @property
    def settings(self):
        return termios.tcgetattr(self.ours)

    def resize(self, columns, rows):
        termios.tcsetwinsize(self.ours, (rows, columns))

    def press(self, keys):
        os.write(self.ours, keys.encode())

    @property
    def text(self):
        """The scrollback and the screen, with long lines not wrapped."""
        while select.select([self.ours], [], [], 0)[0]:
            self.received += os.read(self.ours, 1 << 16)
        lines, row, previous = [""], 0, ""
        for part in filter(None, CODE.split(self.received.decode(errors="replace"))):
            if part == "\n":
                row += 1
                lines += [""] * (row + 1 - len(lines))
            elif not CODE.fullmatch(part):
                lines[row] += part
            elif part.endswith("A"):
                row -= int(part[2:-1] or 1)
            elif part.endswith("K"):
                lines[row] = ""
            elif part.endswith("J"):
                lines[row:] = ["" if previous == "\n" else lines[row]]
            previous = part
        return "\n".join(lines)

    def see(self, *present, without=None):
        def look():
            text = self.text
            return all(each in text for each in present) and not (without and without in text) and text

        try:
            return wait_for(look, 30)
        except AssertionError:
            raise AssertionError(self.text) from None

    def answer(self, question, line):
        """Type a line once the question is the last thing on the screen. Returns the screen."""
        text = wait_for(lambda: self.text.endswith(question) and self.text, 30)
        self.press(f"{line}\n")
        wait_for(lambda: self.text != text)
        return text

    def exit_code(self):
        wait_for(lambda: self.text is not None and self.process.poll() is not None)
        return self.process.returncode

    def close(self):
        os.close(self.ours)
        os.close(self.theirs)
