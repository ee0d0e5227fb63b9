"""Posteriors over DAGs and MAGs, mark probabilities, and the rule for earned edges."""
