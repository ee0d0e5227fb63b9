"""Random DAG generators, and brute-force reference implementations for the class algorithms."""

from itertools import combinations, permutations

import numpy as np

from equiclass import Graph


def generate_random_dag(seed, node_count, density):
    rng = np.random.default_rng(seed)
    names = [f"v{i}" for i in rng.permutation(node_count)]
    return Graph(names, [pair for pair in combinations(names, 2) if rng.random() < density])


def generate_chordal_dag(seed, node_count, parent_probability=0.7):
    """Return a DAG with no v-structure: each parent set is a subset of an earlier family."""
    rng = np.random.default_rng(seed)
    names = [f"v{i}" for i in rng.permutation(node_count)]
    families, directed_edges = [[names[0]]], []
    for name in names[1:]:
        family = families[rng.integers(len(families))]
        parents = [node for node in family if rng.random() < parent_probability]
        directed_edges += [(parent, name) for parent in parents]
        families.append([*parents, name])
    return Graph(names, directed_edges)


def list_v_structures(directed_edges):
    adjacent = set(map(frozenset, directed_edges))
    return {
        (a, b, c)
        for a, b in directed_edges
        for c, d in directed_edges
        if b == d and a < c and frozenset((a, c)) not in adjacent
    }


def enumerate_acyclic_orientations(nodes, edges):
    """Return every acyclic orientation of `edges`, each as a set of directed edges."""
    return {
        frozenset((a, b) if order.index(a) < order.index(b) else (b, a) for a, b in edges)
        for order in permutations(nodes)
    }


def enumerate_markov_class(dag):
    colliders = list_v_structures(dag.directed)
    return {
        orientation
        for orientation in enumerate_acyclic_orientations(dag.nodes, dag.directed)
        if list_v_structures(orientation) == colliders
    }
