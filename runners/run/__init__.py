"""One run. `lifecycle` tells the story, `experiment` builds it, and `loop` trains it."""
