"""From run folders to pages, tables and figures. Nothing here imports TensorFlow or a run's code.

`analysis` goes from `runs` to `arms`, `scores`, `comparisons`, the `answers` to what `gimlet
compare` was asked, and `cautions`. `output` writes those as a `verdict`, `tables` and `figures`.
"""
