"""Running stages of jobs, each after the last, on one set of threads."""

from collections.abc import Callable
from threading import Event

from .._compute.threads import thread_map

Job = Callable[[], None]


def run_stages(stages: list[list[Job]], n_jobs: int | None) -> None:
    """Starting threads for each level of a transform would take as long as the coarse levels."""
    done = [[Event() for _ in jobs] for jobs in stages]

    def run(place: tuple[int, int]) -> None:
        stage, index = place
        try:
            # Jobs start in order, so those that this one waits for are already running.
            for event in done[stage - 1] if stage else ():
                event.wait()
            stages[stage][index]()
        finally:
            done[stage][index].set()

    places = [(stage, index) for stage, jobs in enumerate(stages) for index in range(len(jobs))]
    thread_map(run, places, n_jobs if len(places) > len(stages) else 1)
