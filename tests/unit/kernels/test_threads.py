import threading
from concurrent.futures import ThreadPoolExecutor

import torch

from taiyaku.kernels.threads import map_parallel


def test_map_parallel_preserves_order_and_restores_thread_count():
    barrier = threading.Barrier(2, timeout=30)

    def describe_worker(batch):
        barrier.wait()  # passes only if two workers run concurrently
        return batch, torch.get_num_threads(), torch.is_inference_mode_enabled()

    torch.set_num_threads(2)
    try:
        results = map_parallel(describe_worker, range(4), torch.device("cpu"))
        assert results == [(batch, 1, True) for batch in range(4)]
        assert torch.get_num_threads() == 2
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(torch.get_num_threads).result() == 2
    finally:
        torch.set_num_threads(1)
