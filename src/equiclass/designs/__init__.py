"""Study designs: independent rows, groups, interventions and time series.

A design states how the rows of a table depend on each other. It builds the likelihood that the
search uses, and may add evidence on edge directions. Its output is a `DesignFit`.
"""
