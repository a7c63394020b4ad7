"""`make bench`: times the installed program beside two baselines."""
