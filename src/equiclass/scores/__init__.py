"""Local scores, the likelihoods built from them, and the structure prior."""
