"""Slow checks against real data and simulated ground truth. `make validate` prints each metric and its bounds."""
