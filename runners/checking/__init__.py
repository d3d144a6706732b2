"""The parts of `runners.check`: short trials of an agent, and what is judged from them."""
