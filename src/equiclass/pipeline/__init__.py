"""The one pipeline from a table to its fit.

`discovery` runs it: `problem` states what to search, a design fits the data model, `posterior`
samples graphs, `point_estimates` or `constraint_based` gives one class, and `fit_builder` selects
its earned marks. The other modules derive checks, replicates and explanations from a fit.
"""
