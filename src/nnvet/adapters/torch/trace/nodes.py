"""The one way into an autograd graph.

PyTorch frees a graph in a loop, but frees the nodes that Python has seen by recursion, so a long
chain of those overflows the stack. Python's own containers are freed at a bounded depth. So each
node that is seen here holds its edges a second time, in its metadata, and lets go of those last.
"""

from typing import Any

from torch import Tensor

_EDGES = "nnvet-edges"


def node_of(tensor: Tensor) -> Any:
    """`tensor.grad_fn`, from which it is safe to walk as far as the graph goes."""
    pending = [tensor.grad_fn]
    while pending:
        node: Any = pending.pop()
        if node is not None and (edges := node.next_functions) and _EDGES not in node.metadata:
            node.metadata[_EDGES] = edges
            pending += [earlier for earlier, _ in edges]
    return tensor.grad_fn


def nodes_behind(tensor: Tensor) -> list[Any]:
    """All of its graph, nearest first."""
    nodes = [node_of(tensor)] if has_node(tensor) else []
    seen = set(nodes)
    for node in nodes:
        for earlier, _ in node.next_functions:
            if earlier is not None and earlier not in seen:
                seen.add(earlier)
                nodes.append(earlier)
    return nodes


def has_node(tensor: Tensor) -> bool:
    """Whether `tensor` has a `grad_fn`, which Python does not get to see."""
    return not tensor.is_leaf
