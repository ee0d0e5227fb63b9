"""Uniform sampling of a chordal graph's orientations, as node orders built flower by flower.

A flower's next clique is drawn with probability proportional to the number of members that can
start with it, and its nodes are randomly permuted. A member that can start with several cliques is
assigned to the one nearest the root, by rejection sampling: a draw is rejected if it starts with a
separator on the path to the root. The rejection probability is at most 1/2.
"""

import math

import numpy as np

from equiclass.equivalence.clique_picking import CliquePicking, Flowers, get_child_cliques
from equiclass.jit import (
    BoolVector,
    Float64Vector,
    Int32Vector,
    Struct,
    jit_inner,
    jit_kernel,
    jit_locked_kernel,
)
from equiclass.jit.numerics import RandomStream, draw_integer, draw_uniform, hash_splitmix64


class UniformOrderSampler(Struct):
    """The tables and workspace of the uniform sampler.

    `cumulative_weights` is aligned with `flowers.cliques`, and accumulates within each flower.
    `ends_separator` is aligned with `forest.members`. It is true where a clique's members up to
    that entry form a separator on the path to the root. The other fields are the workspace of one
    draw.
    """

    flowers: Flowers
    cumulative_weights: Float64Vector
    ends_separator: BoolVector
    is_visited: BoolVector
    stack: Int32Vector
    unranked_members: Int32Vector
    rng: RandomStream
    next_rank: int = 0


def build_order_sampler(clique_picking: CliquePicking) -> UniformOrderSampler:
    """Build a uniform sampler from the ratios of `clique_picking`."""
    flowers, forest = clique_picking.flowers, clique_picking.forest
    sampler = UniformOrderSampler(
        flowers=flowers,
        cumulative_weights=np.empty(flowers.offsets[flowers.flower_count]),
        ends_separator=np.zeros(forest.offsets[forest.clique_count], bool),
        is_visited=np.empty(forest.clique_count, bool),
        stack=np.empty(2 * forest.clique_count, np.int32),
        unranked_members=np.empty(len(forest.rank), np.int32),
        rng=RandomStream(counter=0),
    )
    log_ratios = [
        math.log(int(ratio.numerator)) - math.log(int(ratio.denominator))
        for ratio in clique_picking.ratios
    ]
    _fill_sampler_tables(sampler, np.array(log_ratios))
    return sampler


@jit_kernel
def _fill_sampler_tables(sampler: UniformOrderSampler, log_ratios: Float64Vector) -> None:
    """Fill `cumulative_weights` and `ends_separator` from the flowers' `log_ratios`."""
    flowers, forest, weights = sampler.flowers, sampler.flowers.forest, sampler.cumulative_weights
    for flower in range(flowers.flower_count):
        start, end = flowers.offsets[flower], flowers.offsets[flower + 1]
        weights[start] = -log_ratios[flower]
        for entry in range(start + 1, end):
            clique = flowers.cliques[entry]
            log_increment = (
                log_ratios[flowers.parent_flower[clique]] - log_ratios[flowers.child_flower[clique]]
            )
            weights[entry] = weights[start + flowers.parent_entry[entry]] + log_increment
        total = 0.0
        for entry in range(start, end):
            clique = flowers.cliques[entry]
            clique_size = forest.offsets[clique + 1] - forest.offsets[clique]
            unranked_count = clique_size - forest.separator_sizes[flowers.separator_clique[flower]]
            total += math.exp(weights[entry] + math.lgamma(unranked_count + 1.0))
            weights[entry] = total
    ends_separator = sampler.ends_separator
    for clique in range(forest.clique_count):
        if forest.parent[clique] >= 0:
            clique_offset = forest.offsets[clique]
            parent_offset = forest.offsets[forest.parent[clique]]
            for i in range(forest.separator_sizes[clique]):
                if forest.members[clique_offset + i] != forest.members[parent_offset + i]:
                    break
                ends_separator[clique_offset + i] = ends_separator[parent_offset + i]
            ends_separator[clique_offset + forest.separator_sizes[clique] - 1] = True


@jit_inner
def _draw_clique(sampler: UniformOrderSampler, flower: int) -> int:
    """Draw a clique of `flower` by binary search in its cumulative weights."""
    flowers, cumulative_weights = sampler.flowers, sampler.cumulative_weights
    low, high = flowers.offsets[flower], flowers.offsets[flower + 1] - 1
    if low < high:
        target = draw_uniform(sampler.rng) * cumulative_weights[high]
        while low < high:
            middle = (low + high) >> 1
            if cumulative_weights[middle] <= target:
                low = middle + 1
            else:
                high = middle
    clique: int = flowers.cliques[low]
    return clique


@jit_inner
def _try_rank_clique(sampler: UniformOrderSampler, clique: int, rank: Int32Vector) -> bool:
    """Rank the unranked nodes of `clique` in random order; return False on rejection."""
    forest, unranked_members = sampler.flowers.forest, sampler.unranked_members
    start, end = forest.offsets[clique], forest.offsets[clique + 1]
    unranked_count, max_ranked_index = 0, -1
    for index in range(start, end):
        if rank[forest.members[index]] < 0:
            unranked_members[unranked_count] = index
            unranked_count += 1
        else:
            max_ranked_index = index
    for i in range(unranked_count - 1):
        j = i + draw_integer(sampler.rng, unranked_count - i)
        unranked_members[i], unranked_members[j] = unranked_members[j], unranked_members[i]
        max_ranked_index = max(max_ranked_index, unranked_members[i])
        is_prefix_ranked = max_ranked_index == end - unranked_count + i
        if is_prefix_ranked and sampler.ends_separator[max_ranked_index]:
            return False
    for i in range(unranked_count):
        rank[forest.members[unranked_members[i]]] = sampler.next_rank
        sampler.next_rank += 1
    return True


@jit_locked_kernel
def draw_ranks(sampler: UniformOrderSampler, key: int, rank: Int32Vector) -> None:
    """Fill `rank` with each node's index in the order that the random `key` determines."""
    flowers, forest = sampler.flowers, sampler.flowers.forest
    is_visited, stack = sampler.is_visited, sampler.stack
    sampler.rng.counter, sampler.next_rank = hash_splitmix64(key), 0
    for node in range(len(rank)):
        rank[node] = -1
    # `stack` holds k to traverse from the parent of clique k to k, and ~k for the reverse.
    stack_size = flowers.child_offsets[0]
    for clique in range(forest.clique_count):
        is_visited[clique] = False
        stack[clique] = flowers.children[clique]
    while stack_size:
        stack_size -= 1
        edge = stack[stack_size]
        flower = flowers.child_flower[edge] if edge >= 0 else flowers.parent_flower[~edge]
        clique = _draw_clique(sampler, flower)
        while not _try_rank_clique(sampler, clique, rank):
            clique = _draw_clique(sampler, flower)
        is_visited[clique] = True
        if forest.parent[clique] >= 0 and not is_visited[forest.parent[clique]]:
            stack[stack_size] = ~clique
            stack_size += 1
        for child in get_child_cliques(flowers, clique):
            if not is_visited[child]:
                stack[stack_size] = child
                stack_size += 1
