"""Adds up the user's ignored data, and chooses what copies do without when there is too much."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from ralphterm.git.objects import prefixes

# Bytes of ignored files, other than packages, that a copy gets.
LARGEST_DATA = 10**9
BLOCK = 4096
# Anything smaller is left out only with its folder, so that a folder of small files is not half copied.
_LARGE = 10**7
# A folder with more than either of these cannot fit.
_MOST_LARGE = LARGEST_DATA // _LARGE
_MOST_FILES = LARGEST_DATA // BLOCK


@dataclass(slots=True)
class DataSize:
    """The bytes of data in a file or folder, and the large entries that a folder can be copied without."""

    path: str
    size: int = 0
    # How many files and folders make up `size`, and how many of those its fullest entry has.
    files: int = 0
    most_in_one: int = 0
    large: list["DataSize"] = field(default_factory=list)
    # The part of `size` that is in `large`.
    large_size: int = 0

    def add(self, entry: "DataSize", is_divisible: bool) -> bool:
        """Count an entry of this folder. Return False once the folder can only be left out whole."""
        self.size += entry.size
        self.files += entry.files
        self.most_in_one = max(self.most_in_one, entry.files)
        if is_divisible and entry.size >= _LARGE:
            self.large.append(entry)
            self.large_size += entry.size
        if (
            self.size - self.large_size > LARGEST_DATA
            or len(self.large) > _MOST_LARGE
            or self.files - self.most_in_one > _MOST_FILES
        ):
            self.large, self.large_size = [], 0
            return False
        return True


def too_large(sizes: Iterable[DataSize]) -> set[str]:
    """Return the files and folders to leave out, the largest first, so that the rest fits.

    A folder counts without its large entries, which are weighed on their own.
    """
    sizes = list(sizes)
    total = sum(each.size for each in sizes)
    left: set[str] = set()
    if total <= LARGEST_DATA:
        return left
    parts = [part for each in sizes for part in _parts(each)]
    for part in sorted(parts, key=lambda each: (each.large_size - each.size, each.path)):
        if total <= LARGEST_DATA:
            break
        if left.isdisjoint(prefixes(part.path)):
            total -= _size_without(part, left)
            left.add(part.path)
    return {path for path in left if left.isdisjoint(prefixes(path)[:-1])}


def _parts(entry: DataSize) -> Iterator[DataSize]:
    yield entry
    for inner in entry.large:
        yield from _parts(inner)


def _size_without(entry: DataSize, left: set[str]) -> int:
    if entry.path in left:
        return 0
    return entry.size - entry.large_size + sum(_size_without(inner, left) for inner in entry.large)
