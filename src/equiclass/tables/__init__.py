"""Conversion of a file or frame to a validated `Table`; `prepare` is the entry point.

The input is first parsed into a `ColumnSource` of numbers and labels, without its rows of totals.
`cleaning` then masks sentinel values and outliers, infers the column types with `column_types`, and
drops duplicate rows. The `values` of a `StreamedTable` hold a sample of its rows, and those of a
`CovarianceTable` hold no rows.

`restore` reads the data of a saved result with that result's types, levels and cleaning rules. Any
new parsing or cleaning rule must therefore be one that `restore` can disable.
"""
