"""Estimators of effects from a numeric `RegressionDesign`.

`basis` selects the terms of the nuisance models. An estimator (`regression`, `doubly_robust`,
`indirect`) maps a complete design to an `InfluenceEstimate`: its components and each row's
contribution to their error. `dependence` turns those into a covariance, `imputation` repeats this
over completed designs and pools the results, and a `Scale` of `scales` gives the interval.
"""

from equiclass.effects.estimators.moments import Moments

__all__ = ["Moments"]
