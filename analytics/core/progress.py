"""Progress reporting for long computations."""

from collections.abc import Callable, Collection, Iterator

ProgressCallback = Callable[[str, int, int], None]  # stage, done, total


def ignore_progress(stage: str, done: int, total: int) -> None:
    """Do nothing. This is the default `ProgressCallback`."""


def iterate_with_progress[Item](
    items: Collection[Item], stage: str, progress: ProgressCallback
) -> Iterator[Item]:
    """Yield `items`, reporting progress before each and after the last."""
    for done, item in enumerate(items):
        progress(stage, done, len(items))
        yield item
    progress(stage, len(items), len(items))
