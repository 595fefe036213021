"""What a runner is, and the one that solves on this machine."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Protocol

from threadpoolctl import threadpool_limits

from foamcgm.study.campaign import Campaign
from foamcgm.study.results import Run


class Runner(Protocol):
    def __call__(self, campaign: Campaign, numbers: list[int], jobs: int) -> Iterator[Run]:
        """See that campaign.execute is called for each design, and yield each run as it ends."""
        ...


def run_locally(campaign: Campaign, numbers: list[int], jobs: int) -> Iterator[Run]:
    solving = not (campaign.options.prepare_only or campaign.options.collect_only)
    processes = campaign.processes if solving else None
    if not campaign.options.collect_only:
        campaign.writer.morpher  # noqa: B018 (built once, with all cores, before the threads share it)
    taken = []
    # Idle BLAS threads spin, which would take the cores from the solvers.
    with threadpool_limits(1), ThreadPoolExecutor(jobs) as pool:
        try:
            futures = {pool.submit(campaign.execute, number, False): number for number in numbers}
            for future in as_completed(futures):
                if run := future.result():
                    yield run
                else:
                    taken.append(futures[future])
        except BaseException:
            pool.shutdown(wait=False, cancel_futures=True)
            if processes:
                processes.stop()
            raise
    # Another command had these. Wait for it, and do what it leaves.
    yield from filter(None, map(campaign.execute, taken))
