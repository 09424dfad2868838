"""The watcher's loop over its repositories."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from orchestra.core.errors import OrchestraError, UsageError
from orchestra.core.locks import locked
from orchestra.tasks.checkout import Checkout
from orchestra.tasks.watch.dispatch import Limits
from orchestra.tasks.watch.repository import RepositoryWatcher

_RUN_POLL_SECONDS = 0.5


class Watcher:
    """Watches repositories under one daily budget. Use it as a context manager, which keeps a second one out."""

    def __init__(self, checkouts: Sequence[Checkout], limits: Limits, say: Callable[[str], None]) -> None:
        self.repositories = [
            RepositoryWatcher(checkout, limits, self.spent_today, say) for checkout in checkouts
        ]
        self.has_failed = False
        """Whether a repository could not be read or acted on in the last pass."""
        self._locks = ExitStack()

    def __enter__(self) -> "Watcher":
        for repository in self.repositories:
            try:
                self._locks.enter_context(locked(repository.path.with_suffix(".lock"), wait=False))
            except BlockingIOError:
                self._locks.close()
                raise UsageError(
                    f"{repository.forge.repository} is being watched already on this machine."
                ) from None
        return self

    def __exit__(self, *_: object) -> None:
        self._locks.close()

    def spent_today(self) -> float:
        """Return what today's runs have spent, with the whole budget of each that is still at work."""
        threads = (
            tracked for repository in self.repositories for tracked in repository.memory.threads.values()
        )
        return sum(tracked.tally.spent_today for tracked in threads)

    def make_pass(self) -> None:
        """Read every repository, and then act on those that could be read."""
        self.has_failed, ready = False, []
        for repository in self.repositories:
            with self._about(repository):
                repository.read()
                ready.append(repository)
        for repository in ready:
            with self._about(repository):
                repository.act()

    def wait_for_runs(self) -> None:
        """Wait until the runs that were started have stopped, and report on each. Nothing new is started."""
        for repository in self.repositories:
            with self._about(repository):
                while repository.settle():
                    time.sleep(_RUN_POLL_SECONDS)

    def keep_watching(self, interval: float) -> None:
        """Make a pass every `interval` seconds, or less often where a forge's rate limit runs low."""
        while True:
            self.make_pass()
            time.sleep(
                max(interval, *(repository.forge.api.pause_seconds() for repository in self.repositories))
            )

    @contextmanager
    def _about(self, repository: RepositoryWatcher) -> Iterator[None]:
        try:
            yield
        except OrchestraError as error:
            self.has_failed = True
            repository.say(f"This pass was cut short. {error}")
        finally:
            repository.save()
