"""Tests of a user's graph against data, with ranked repairs.

`implications` lists what a graph claims, `tester` evaluates those claims under the data model and
the design, and `repairs` repeats both for edited graphs. `check` is the entry point.
"""
