#!/usr/bin/env python3
"""A scripted implementer for docs/plans/example.md.

It overlooks names that are only spaces, until a review's finding in its prompt says so.
"""

import os
import sys
from pathlib import Path

MODULE = Path("ralphterm-example/greeting.py")
TESTS = Path("ralphterm-example/test_greeting.py")
MAIN = '\n\nif __name__ == "__main__":\n    unittest.main()\n'


def add_function(function, word, fallback):
    source = f'def {function}(name):\n    name = {fallback}\n    return f"{word}, {{name}}!"\n'
    MODULE.write_text(f"{MODULE.read_text()}\n\n{source}")


def add_test(function, case, name, expected):
    test = f"""
    def test_{function}_{case}(self):
        self.assertEqual(greeting.{function}("{name}"), "{expected}")
"""
    TESTS.write_text(TESTS.read_text().replace(MAIN, test + MAIN))


def add_greeting():
    MODULE.parent.mkdir(exist_ok=True)
    MODULE.write_text('"""Greetings."""\n')
    imports = "import unittest\n\nimport greeting\n"
    TESTS.write_text(f"{imports}\n\nclass Greetings(unittest.TestCase):{MAIN}")
    add_function("greet", "Hello", 'name or "world"')
    add_test("greet", "a_name", "Ada", "Hello, Ada!")
    add_test("greet", "an_empty_name", "", "Hello, world!")
    return "I added greet() and two tests."


def fix_greeting():
    MODULE.write_text(MODULE.read_text().replace("name or", "name.strip() or"))
    add_test("greet", "only_spaces", "  ", "Hello, world!")
    return "greet() now strips the name first, and a test covers that."


def add_farewell():
    add_function("farewell", "Goodbye", 'name.strip() or "world"')
    add_test("farewell", "a_name", "Ada", "Goodbye, Ada!")
    add_test("farewell", "only_spaces", "  ", "Goodbye, world!")
    return "I added farewell() and two tests."


def main():
    prompt = sys.stdin.read()
    if os.environ["RALPHTERM_TASK_ID"] == "2":
        work = add_farewell
    else:
        work = fix_greeting if "only spaces" in prompt else add_greeting
    print(f"[scripted implementer] {work()}\nCOMPLETED")


if __name__ == "__main__":
    main()
