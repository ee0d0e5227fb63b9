"""Scores summed over blocks of experiments, as in GIES (Hauser and Bühlmann 2012).

A node has one mechanism per *block* of experiments, and its local score is the sum over its blocks,
under any data model. The experiments that do not target the node form one block. Each soft
intervention on it is a separate block. A hard intervention is in no block, since its rows carry no
information on the node's parents.
"""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numba.extending import intrinsic

from equiclass.jit import Int32Vector, Int64Vector, Struct, jit_inner
from equiclass.jit.callbacks import Callback, bind_kernel, invoke_callback, jit_callback
from equiclass.scores.query import (
    IndependenceTest,
    Query,
    Score,
    compute_edge_prior_penalty,
    find_conditioning_index,
)

Block = tuple[int, ...]
"""The indices of the experiments in which a node has the same mechanism."""


class BlockSumState(Struct):
    """State of a score summed over blocks.

    `addresses[offsets[v]:offsets[v + 1]]` are the addresses of the score callbacks of the blocks of
    node `v`. `edge_penalty` is the prior penalty per edge that each of them applies.
    """

    offsets: Int32Vector
    addresses: Int64Vector
    edge_penalty: float


def build_block_sum_score(
    blocks: Sequence[tuple[Block, ...]], scores: Mapping[Block, Score]
) -> Score:
    """Return the score that sums each node's local scores over its blocks.

    `blocks[v]` lists the blocks of node `v`, and `scores` maps a block to the score on its rows.
    """
    state = BlockSumState(
        offsets=np.array([0, *itertools.accumulate(map(len, blocks))]),
        addresses=np.array(
            [scores[block].callback.address for node_blocks in blocks for block in node_blocks]
        ),
        edge_penalty=compute_edge_prior_penalty(len(blocks)),
    )
    state.retain_object(scores)
    regime_codes: dict[frozenset[Block], int] = {}
    regimes = [
        regime_codes.setdefault(frozenset(node_blocks), len(regime_codes)) for node_blocks in blocks
    ]
    if any(score.regimes is not None for score in scores.values()):
        regimes = list(range(len(blocks)))
    is_expensive = any(score.is_expensive for score in scores.values())
    return Score(
        len(blocks),
        bind_kernel(_evaluate_block_sum, state),
        is_expensive,
        np.array(regimes, np.int32),
    )


def _type_callback_cast(context: Any, address: Any) -> Any:
    """Return the Numba signature and code generator that cast `address` to a callback."""
    callback_type = Callback._numba_type_
    return callback_type(address), lambda context, builder, _, args: builder.inttoptr(
        args[0], context.get_value_type(callback_type)
    )


_cast_to_callback: Callable[[int], Callback] = intrinsic(_type_callback_cast)


@jit_inner
def _sum_block_scores(state: BlockSumState, query: Query, addresses: Int64Vector) -> float:
    """Return the sum of the scores at `addresses`, with the edge penalty counted once."""
    value = (len(addresses) - 1) * state.edge_penalty * query.conditioning_count
    for address in addresses:
        value += invoke_callback(_cast_to_callback(address), query)
    return value


@jit_callback
def _evaluate_block_sum(state: BlockSumState, query: Query) -> float:
    addresses = state.addresses[state.offsets[query.node] : state.offsets[query.node + 1]]
    if len(addresses) == 1:
        return invoke_callback(_cast_to_callback(addresses[0]), query)
    k, m, results = query.conditioning_count, query.candidate_count, query.results
    duplicate_penalty = (len(addresses) - 1) * state.edge_penalty
    value, sums, min_gains = duplicate_penalty * k, np.zeros(m), np.zeros(m)
    for address in addresses:
        value += invoke_callback(_cast_to_callback(address), query)
        for i in range(m):
            sums[i] += results[i]
            min_gains[i] = min(min_gains[i], results[i])
    query.candidate_count = 0
    for i in range(m):
        is_removal = find_conditioning_index(query, query.candidates[i]) >= 0
        results[i] = sums[i] + (-duplicate_penalty if is_removal else duplicate_penalty)
        if results[i] > 0 and min_gains[i] < 0 and not is_removal:
            # A block may report any negative number for a loss, so recompute the exact sum.
            query.conditioning_set[k], query.conditioning_count = query.candidates[i], k + 1
            results[i] = _sum_block_scores(state, query, addresses) - value
            query.conditioning_count = k
    query.candidate_count = m
    return value


class StratifiedState(Struct):
    """A score or test callback, and the index of the node that it always conditions on."""

    score: Callback
    stratum_node: int


def build_stratified_score(score: Score) -> Score:
    """Return `score` on all nodes but the last, which is added to every parent set."""
    state = StratifiedState(score=score.callback, stratum_node=score.node_count - 1)
    regimes = None if score.regimes is None else score.regimes[:-1]
    return Score(
        score.node_count - 1, bind_kernel(_evaluate_stratified, state), score.is_expensive, regimes
    )


def build_stratified_test(test: IndependenceTest) -> IndependenceTest:
    """Return `test` on all nodes but the last, which is added to every conditioning set."""
    state = StratifiedState(score=test.callback, stratum_node=test.node_count - 1)
    return IndependenceTest(
        test.node_count - 1, bind_kernel(_evaluate_stratified, state), test.name
    )


@jit_callback
def _evaluate_stratified(state: StratifiedState, query: Query) -> float:
    query.conditioning_set[query.conditioning_count] = state.stratum_node
    query.conditioning_count += 1
    value = invoke_callback(state.score, query)
    query.conditioning_count -= 1
    return value
