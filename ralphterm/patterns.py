"""Regular expressions that are compiled when first used. A plan needs only some of its dialects'."""

import re
from typing import Any, cast


class _Pattern:
    def __init__(self, source: str, flags: int) -> None:
        self._source, self._flags = source, flags

    def __getattr__(self, name: str) -> Any:
        # Kept, so that later calls go straight to the compiled pattern.
        method = vars(self)[name] = getattr(re.compile(self._source, self._flags), name)
        return method


def lazy_pattern(source: str, flags: int = 0) -> re.Pattern[str]:
    return cast("re.Pattern[str]", _Pattern(source, flags))
