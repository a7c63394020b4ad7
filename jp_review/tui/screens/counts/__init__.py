"""The counts screen: the statistics of `stats`, each linked to the notes that it counts."""
