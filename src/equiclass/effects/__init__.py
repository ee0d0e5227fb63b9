"""Identification and estimation of causal effects.

An effect is computed in four steps. `identification` and `covariates` derive an
`IdentificationStrategy` from the graphs and the prior knowledge: the adjustment set, and any
instruments or front-door mediators. `columns` and `sample_builder` turn that strategy and the table
into a numeric `RegressionDesign`. `estimation_data` selects one of the `estimators`, and runs it on
the design. `query` and `pooling` evaluate one `Estimand` under many strategies and combine the
estimates into the records of `results`.

A new estimand needs a field of `Estimand`, a function from a complete design to an
`InfluenceEstimate`, a branch in `estimation_data._select_estimator`, and possibly a `Scale`. It
inherits term selection, imputation, and intervals for dependent rows.
"""
