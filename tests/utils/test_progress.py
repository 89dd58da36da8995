import gc
import threading

import pytest

from gdviz.utils.progress import map_parallel, report_progress_to


def test_cancellation_stops_parallel_work():
    started_blocks, finished_blocks = [], []

    def process_block(block):
        started_blocks.append(block)
        threading.Event().wait(0.005)
        finished_blocks.append(block)

    def raise_interrupt(fraction):
        if fraction > 0.001:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), report_progress_to(raise_interrupt):
        list(map_parallel(process_block, range(1000)))
    assert sorted(started_blocks) == sorted(finished_blocks)
    assert 2 <= len(finished_blocks) < 1000


def test_thread_pool_is_reused_until_caller_exits():
    worker_threads = set()

    def run_parallel_jobs():
        for _ in range(50):
            worker_threads.update(map_parallel(lambda block: threading.current_thread(), range(2)))

    caller = threading.Thread(target=run_parallel_jobs)
    caller.start()
    caller.join()
    gc.collect()
    assert len(worker_threads) < 50
    for thread in worker_threads:
        thread.join(10)
        assert not thread.is_alive()
