"""`gimlet compare`: the `driver` trains the `arms` in rounds. `reporting.answers` judges them."""
