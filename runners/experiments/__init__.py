"""Sweeps: from a grid to finished run folders.

`driver` tells the story. `checking` turns a `request` into recipes, and `cells` gives each a
folder for each seed. A `farm` has the `scheduler` send them to a Ray `cluster`, where a `task`
looks after the `child` process that trains. Only `checking` and `child` load TensorFlow.
`compare` and `tune` use the same parts, with a `rehearsal` first, and their cells in a `library`.
"""
