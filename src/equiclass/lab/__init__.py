"""The lab: a local web application to explore equivalence classes and analyse a table."""
