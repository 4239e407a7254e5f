"""Allocates and releases the nodes of a `NodeCache`."""

import numpy as np

from taiyaku.inference.compiled.layout import NO_NODE, NodeCache
from taiyaku.kernels.compiled.jit import kernel


@kernel
def add_node(cache: NodeCache, parent: int, token: int) -> int:
    """Return a node with one reference. The last released node is reused first, as it is still in the CPU's cache."""
    counters = cache.counters[0]
    index = counters.first_free
    if index == NO_NODE:
        index = counters.allocated_count
        counters.allocated_count += 1
    else:
        counters.first_free = cache.nodes[index].parent
    node = cache.nodes[index]
    node.parent = parent
    node.reference_count = 1
    node.token = token
    node.position = 0
    node.log_prob = 0
    if parent != NO_NODE:
        cache.nodes[parent].reference_count += 1
        node.position = cache.nodes[parent].position + 1
    return index


@kernel
def release_node(cache: NodeCache, index: int) -> None:
    counters = cache.counters[0]
    while index != NO_NODE:
        node = cache.nodes[index]
        node.reference_count -= 1
        if node.reference_count:
            return
        parent = node.parent
        node.parent = counters.first_free
        counters.first_free = index
        index = parent


@kernel
def extend_chain(cache: NodeCache, last_index: int, token: int) -> int:
    """Append a node, and move the caller's reference to it."""
    index = add_node(cache, last_index, token)
    release_node(cache, last_index)
    return index


@kernel
def list_chain(nodes: np.ndarray, index: int, chain: np.ndarray) -> None:
    """Write the node `index` and its ancestors to `chain`, by position."""
    while index != NO_NODE:
        chain[nodes[index].position] = index
        index = nodes[index].parent
