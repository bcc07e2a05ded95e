"""How well the checks do on a user's own record, measured with simulated faults and gaps."""
