"""The machine and the process: memory, threads, devices, signals, paths and messages."""
