"""From scores to effects and verdicts: pure functions, with no files and no words.

`estimates` and `significance` are for a number of runs that was fixed in advance. `sequential`
may look after every seed, at scores that a `yardstick` has put on the games' `scales`.
"""
