"""Times reading and ticking plans of 100, 1,000 and 5,000 tasks.

A ratio is the time per task against that of the smallest plan, so 1.0 is linear.
"""

import time
import timeit
from collections.abc import Callable

from ralphterm.plan.parse import parse_plan
from ralphterm.plan.tick import carry_ticks, tick

SIZES = (100, 1_000, 5_000)
DIALECTS = {
    "headings": "### Task {n}: Part {n}\nSome text.\n- [ ] Write it\n- [ ] Test it\n```sh\nmake\n```\n\n",
    "boxes": "- [ ] T{n:04} [P] Build part {n} in `src/part.py`\n",
    "nested": "- [ ] {n}. Build part {n}\n  - [ ] {n}.1 Write it\n    - A note\n  - [ ] {n}.2 Test it\n\n",
}


def best_time(work: Callable[[], object]) -> float:
    return min(timeit.repeat(work, timer=time.process_time, number=1, repeat=3))


def measure(template: str, size: int) -> dict[str, float]:
    text = "".join(template.format(n=n) for n in range(1, size + 1))
    plan = parse_plan(text)
    ids = {task.id for task in plan.tasks}
    finished = parse_plan(tick(plan, ids))
    return {
        "parse": best_time(lambda: parse_plan(text)),
        "tick": best_time(lambda: tick(plan, ids)),
        "carry": best_time(lambda: carry_ticks(finished, plan)),
    }


def main() -> None:
    print(f"{'':16}" + "".join(f"{f'{size:,} tasks':>22}" for size in SIZES))
    for dialect, template in DIALECTS.items():
        times = {size: measure(template, size) for size in SIZES}
        for operation, smallest in times[SIZES[0]].items():
            seconds = {size: times[size][operation] for size in SIZES}
            per_task = smallest / SIZES[0]
            cells = (
                f"{taken * 1000:.1f} ms ({taken / size / per_task:.2f})" for size, taken in seconds.items()
            )
            print(f"{dialect:10}{operation:6}" + "".join(f"{cell:>22}" for cell in cells))


if __name__ == "__main__":
    main()
