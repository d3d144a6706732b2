"""Many runs: `sweep`, `compare` and `tune`, on one way to launch.

`planning` turns a `request` into recipes, and `layout` gives each a folder for each seed: one of
the `cells`. The `launcher` makes an `attempt` at each, on this machine or on a Ray `cluster`.
Only `building` and the `child` that trains load TensorFlow, each in a process of its own.
"""
