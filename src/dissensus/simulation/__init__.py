"""Synthetic speeches and votes with known ground truth, the speech paper's experiments, and the demo."""
