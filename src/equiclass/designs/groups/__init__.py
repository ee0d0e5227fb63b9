"""Structure learning from grouped rows that are exchangeable within each group.

A two-level likelihood (`two_level_model`) determines the adjacencies. Mechanisms that vary
independently between groups identify directions: this is the causal de Finetti theorem (Guo, Tóth,
Schölkopf and Huszár 2023). `edge_evidence` computes the statistics of one edge, `direction_odds`
converts them to log odds, and `verdicts` classifies the result.
"""
