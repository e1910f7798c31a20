"""Union and find, for kernels. `leaders[member]` leads towards the least member of its set, which leads to itself."""

from pecten.runtime.jit import inline, int64
from pecten.runtime.pointers import Pointer


@inline
def leader_of(leaders: Pointer, member: int) -> int:
    """The least member of a member's set. The way there is halved."""
    at = int64(member)
    while leaders[at] != at:
        leaders[at] = leaders[leaders[at]]
        at = int64(leaders[at])
    return at


@inline
def unite(leaders: Pointer, one: int, other: int) -> int:
    """Join the sets of two members, and return the leader of both."""
    a, b = leader_of(leaders, one), leader_of(leaders, other)
    leaders[max(a, b)] = min(a, b)
    return min(a, b)
