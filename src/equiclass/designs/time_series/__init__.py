"""Time series and panel designs, and corrections for undeclared serial dependence."""
