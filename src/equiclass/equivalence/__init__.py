"""Equivalence classes of DAGs and MAGs: derivation, explanation, counting and sampling.

`derivation` orients the v-structures, and then the edges that experiments, groups and knowledge
fix, applying Meek's rules after each source. The remaining undirected part is chordal, and
`clique_picking` counts its orientations in exact rational arithmetic. The same ratios give the
weights of `uniform_sampling`, and the `shares` of directed edges and parent sets. Knowledge can
leave directed edges inside an undirected component, which `counting` handles by branching.
"""
