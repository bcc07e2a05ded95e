"""Device and thread handling for torch. Importing this module imports torch."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from analytics.core.arrays import Floats


def to_tensor(array: np.ndarray) -> Tensor:
    """Copy `array` to a contiguous float32 tensor, on the GPU if one is available."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    return torch.from_numpy(np.array(array, np.float32, order="C")).to(device)


def to_array(tensor: Tensor) -> Floats:
    """Return `tensor` as a NumPy array, detached from the autograd graph."""
    return tensor.detach().cpu().numpy()


@contextmanager
def use_single_thread() -> Iterator[None]:
    """Limit torch to one thread, so that the summation order is the same on every machine."""
    thread_count = torch.get_num_threads()
    if thread_count == 1:  # another thread may have set the limit, and will then restore it
        yield
        return
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(thread_count)
