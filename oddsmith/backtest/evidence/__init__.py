"""Is the result more than luck? Tests, baselines and the verdict."""
