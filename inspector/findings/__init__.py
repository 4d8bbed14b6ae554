"""From verdicts to causes: each edit once, in plain words."""
