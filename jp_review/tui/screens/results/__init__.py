"""The results screen: a list of notes, search hits or links beside a transcript preview."""
