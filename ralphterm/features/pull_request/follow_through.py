"""Takes a pull request from its first push to green checks: conflicts, review threads and CI."""

import asyncio
from contextlib import suppress

from ralphterm.errors import Held, Interrupted, RalphtermError
from ralphterm.features.pull_request.ci_wait import CiWait, Outcome, hold_for, names_of
from ralphterm.features.pull_request.destination import Destination
from ralphterm.features.pull_request.publisher import Publisher
from ralphterm.features.pull_request.tasks import (
    BaseMerge,
    check_task,
    commit_to_merge,
    drop_unfinished,
    merged_with,
    thread_task,
    thread_task_id,
)
from ralphterm.features.pull_request.text import quoted
from ralphterm.github.api import optional_requests
from ralphterm.github.checks import Check
from ralphterm.github.pulls import PullRequest
from ralphterm.github.threads import ReviewThreads, Thread
from ralphterm.run.commit_message.body import account_of
from ralphterm.run.context import RunContext
from ralphterm.text import counted
from ralphterm.workspace.failures import TaskFailed


class FollowThrough:
    """One run's work on a pull request, after the plan's tasks."""

    def __init__(self, run: RunContext, destination: Destination, publisher: Publisher) -> None:
        self._run = run
        self._target = run.target
        self._destination = destination
        self._publisher = publisher
        self._ci = CiWait(run, destination)
        self._fixes = 0
        self._merges = 0

    async def until_green(self) -> None:
        """Return once every check of the pushed head is green and every thread is answered."""
        publisher = self._publisher
        await publisher.catch_up()
        if not (pull := await publisher.publish()):
            return
        failure = None
        try:
            await self._merge_base()
            failure = await self._take_up_threads(pull)
            await self._pass_checks()
        except Interrupted:
            raise
        except RalphtermError as stop:
            # So that the text has what was spent.
            with suppress(RalphtermError):
                await publisher.publish()
            if failure and isinstance(stop, Held):
                failure.waiting = stop
                raise failure from None
            raise
        if failure:
            raise failure
        if not self._run.settings.verify_only:
            drop_unfinished(self._run)

    async def _pass_checks(self) -> None:
        publisher = self._publisher
        while True:
            if self._destination.branch.tip != publisher.head() and not await publisher.publish():
                return
            head = publisher.head()
            outcome = await self._ci.until_decided(head)
            await publisher.catch_up()
            await self._merge_base()
            if publisher.head() != head:
                continue
            branch = self._destination.branch
            if branch.tip and branch.tip != head:
                raise RalphtermError(
                    f"Someone moved {branch} back from {head[:12]} to {branch.tip[:12]} during the wait.",
                    f"Reset {branch.name} to that commit too, or the next run pushes the later ones again.",
                )
            if outcome.is_green:
                said = (
                    f"Every check of {head[:12]} is green." if outcome.checks else "The repository has no CI."
                )
                self._target.say(said)
                return
            if not outcome.having("failed"):
                raise hold_for(outcome, head)
            await self._mend(head, await self._own_failures(head, outcome))

    async def _merge_base(self) -> None:
        """Merge the base in if it conflicts. GitHub starts no pull request's workflow while it does."""
        target, base = self._target, self._destination.base
        while merged_with(target, self._destination.base_commit).conflicts:
            if self._merges > self._run.settings.max_fix_retries:
                raise RalphtermError(
                    f"The branch conflicts with {base} again, after {counted(self._merges, 'merge')}.",
                    "Run it again, or raise --max-fix-retries.",
                )
            self._merges += 1
            commit = commit_to_merge(target, self._destination.base_commit)
            await BaseMerge(self._run, commit, base.name).execute(self._run)

    async def _own_failures(self, head: str, outcome: Outcome) -> list[Check]:
        """Return the failed checks that pass on the base, or raise if there is none."""
        failed, inherited = outcome.having("failed"), await asyncio.to_thread(self._ci.failing_on_base, head)
        if own := [check for check in failed if check.name not in inherited]:
            return own
        base = self._destination.base.name
        raise RalphtermError(
            f"These checks fail on the pull request, and also on {base}: {names_of(failed)}.",
            f"Fix them on {base} first, and then run the pull request's checks again.",
        )

    async def _mend(self, head: str, failed: list[Check]) -> None:
        run, cause = self._run, f"These checks fail on {head[:12]}: {names_of(failed)}."
        if self._fixes >= run.settings.max_fix_retries:
            raise RalphtermError(
                cause, "No fix retry is left. Raise --max-fix-retries, or push a fix yourself."
            )
        self._fixes += 1
        said = {
            check: run.secrets.redact(await asyncio.to_thread(self._ci.checks.explain, check))
            for check in failed
        }
        await check_task(run, head, said).execute(run)
        if self._publisher.head() == head:
            raise RalphtermError(
                f"{cause} The implementer found nothing to change.",
                "If they failed by chance, run them again on GitHub. Otherwise add a --note.",
            )

    async def _take_up_threads(self, pull: PullRequest) -> TaskFailed | None:
        """Do a task for each thread, push, and answer. Return the first failure, which stops no other."""
        run = self._run
        if run.settings.verify_only:
            return None
        threads = ReviewThreads(self._destination.github, self._destination.repository, pull.number)
        waiting = await self._unanswered(threads)
        if threads.left_out:
            count = counted(threads.left_out, "review thread")
            self._target.warn(f"Left out: {count}, by bots or by people without write access.")
        failure, explanations = None, {}
        try:
            for thread in waiting:
                # A run that was killed may have made the commit already.
                if thread_task_id(thread) in self._commits_by_task():
                    continue
                task = thread_task(run, thread)
                try:
                    await task.execute(run)
                except TaskFailed as stop:
                    if stop.stops_the_run:
                        raise
                    failure = failure or stop
                if task.reply:
                    explanations[task.task.id] = account_of(task.reply, run.copies.recipe.folder)
        except Interrupted:
            raise
        except RalphtermError:
            with suppress(RalphtermError):
                await self._answer(threads, explanations)
            raise
        if waiting:
            await self._answer(threads, explanations)
        return failure

    async def _answer(self, threads: ReviewThreads, explanations: dict[str, str]) -> None:
        """Push, and answer the threads whose task has passed, unless they have a newer comment."""
        if not await self._publisher.publish():
            return
        commits = self._commits_by_task()
        for thread in await self._unanswered(threads):
            task_id = thread_task_id(thread)
            if task_id in commits:
                text = f"Addressed in {commits[task_id]}."
            elif task_id in explanations:
                text = f"No change was made.\n\n{quoted(self._run.secrets.redact(explanations[task_id]))}"
            else:
                continue
            with optional_requests(self._target.warn, f"The review thread on {thread.path} is not answered"):
                await asyncio.to_thread(threads.answer, thread, text)
                self._target.say(f"Answered the review thread on {thread.path}.")

    async def _unanswered(self, threads: ReviewThreads) -> list[Thread]:
        with optional_requests(self._target.warn, "Review threads could not be read, and are left"):
            return await asyncio.to_thread(threads.unanswered)
        return []

    def _commits_by_task(self) -> dict[str | None, str]:
        return {commit.trailer("Task"): commit.id for commit in self._publisher.commits()}
