"""Tracing, stateless randomness and precision: all that knows how TensorFlow runs a graph."""
