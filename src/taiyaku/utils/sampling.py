"""Uniform sampling from a stream of unknown length."""

import random
from collections.abc import Iterable


def reservoir_sample[T](items: Iterable[T], count: int) -> tuple[list[T], int]:
    """Return a shuffled sample of at most `count` items, and the total number of items.

    The seed is fixed, so the sample does not depend on the seed of a run.
    """
    generator = random.Random(0)
    sample: list[T] = []
    total = 0
    for total, item in enumerate(items, 1):
        if total <= count:
            sample.append(item)
            continue
        index = int(generator.random() * total)
        if index < count:
            sample[index] = item
    generator.shuffle(sample)
    return sample, total
