"""The stages of a run, with their cache keys. `run.py` states their order."""
