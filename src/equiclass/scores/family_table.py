"""The local scores of all families of a few nodes. Parent sets are bit masks.

One query returns the scores of a parent set and of the sets that differ from it by one candidate.
The words of a Hamming code have every set within that distance, so one query in 8 suffices.
"""

import numpy as np

from equiclass.jit import Float64Matrix, jit_inner, jit_kernel
from equiclass.jit.callbacks import Callback, invoke_callback
from equiclass.jit.numerics import count_set_bits
from equiclass.scores.query import Query, Score, allocate_query

MIN_LOG_SCORE = -1e12
"""A finite substitute for -inf, so that differences stay finite."""
_CODE_LENGTHS = (7, 3, 1, 0)
"""The lengths of the Hamming codes whose parity checks `_is_codeword` knows."""


def tabulate_scores(score: Score) -> Float64Matrix:
    """Return the local scores, indexed by [parent set, node]. An infeasible one is very low."""
    node_count = score.node_count
    code_length = next(length for length in _CODE_LENGTHS if length < node_count)
    table = np.full((2**node_count, node_count), np.nan)
    # An expensive score may only bound its gains.
    fill_family_table(
        score.callback, allocate_query(node_count), 0 if score.is_expensive else code_length, table
    )
    return table


@jit_inner
def _is_codeword(word: int) -> bool:
    parities = count_set_bits(np.uint64(word & 0b1010101))
    parities |= count_set_bits(np.uint64(word & 0b1100110))
    parities |= count_set_bits(np.uint64(word & 0b1111000))
    return not parities & 1


@jit_kernel
def fill_family_table(
    score: Callback, query: Query, code_length: int, table: Float64Matrix
) -> None:
    """Replace each NaN in `table`: from the codewords, then singly where those are infeasible."""
    node_count = table.shape[1]
    for node in range(node_count):
        query.node = node
        for i in range(code_length):
            query.candidates[i] = i + (i >= node)
        for pass_index in range(2):
            query.candidate_count = 0 if pass_index else code_length
            for word in range(len(table) // 2):
                parents = word + (word >> node << node)  # inserts a 0 bit at `node`
                table[parents | 1 << node, node] = MIN_LOG_SCORE
                if pass_index:
                    if table[parents, node] == table[parents, node]:
                        continue
                elif not _is_codeword(word & (1 << code_length) - 1):
                    continue
                parent_count = 0
                for parent in range(node_count):
                    query.conditioning_set[parent_count] = parent
                    parent_count += parents >> parent & 1
                query.conditioning_count = parent_count
                local_score = invoke_callback(score, query)
                table[parents, node] = max(local_score, MIN_LOG_SCORE)
                if local_score > MIN_LOG_SCORE:
                    for i in range(query.candidate_count):
                        toggled_score = max(local_score + query.results[i], MIN_LOG_SCORE)
                        table[parents ^ 1 << query.candidates[i], node] = toggled_score
