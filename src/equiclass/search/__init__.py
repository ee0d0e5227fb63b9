"""Structure search: score-based (order search, GES) and constraint-based (PC, FCI).

Searches access the data only through the `Query` protocol of local scores and CI tests.

The default search has three stages.

1. `screening` selects the candidate parents of each node. If the first DAG has hubs, the nodes with
   the largest candidate sets become candidates of each other.
2. `local_search` optimises the node order within the candidate sets, and `score_cache` caches the
   local scores.
3. `ges` evaluates every GES operator on the resulting class, over all node pairs. If one improves
   the score, the order search resumes from there.

With unmeasured confounders, `posterior.mag_mcmc` samples ancestral graphs, starting from sampled
DAGs. Their PAGs and FCI's use the same orientation rules, those of `graphs.fci_rules`.
"""
