"""The run folder: its records, its logs and its checkpoints. See docs/architecture.md."""
