"""The actor-critic and SAC, on one base for bounded, continuous actions."""
