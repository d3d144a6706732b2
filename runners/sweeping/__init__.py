"""Sweeps: from a grid to finished run folders.

`driver` tells the story. `checking` turns a `request` into recipes, and `cells` gives each a
folder for each seed. `scheduler` sends the cells to a Ray `cluster`, where a `task` looks after
the `child` process that trains. Only `checking` and `child` load TensorFlow.
"""
