"""`check_op`: an op's cases, the checks that each goes through, and the report."""
