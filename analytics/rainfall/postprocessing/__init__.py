"""Rules that refine or supplement the output of the rainfall fault classifier."""
