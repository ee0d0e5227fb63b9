"""One module per suite, each with a list of `WORKLOADS`."""
