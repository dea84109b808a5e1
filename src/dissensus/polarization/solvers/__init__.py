"""Classifier solvers and the compiled kernels of the polarization measures. They perform no I/O."""
