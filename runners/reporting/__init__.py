"""From run folders to an answer. Nothing here imports TensorFlow.

`analysis` goes from `runs` to `arms`, `scores`, `comparisons` and a `verdict`. `output` writes the
result as `tables`, `figures` and a `page`.

For the `questions` of `gimlet compare`, `answers` puts scores on a `yardstick` and makes the
`sequential` test, and `reasons` draws why.
"""
