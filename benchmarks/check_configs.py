"""Runs `runners.check` on every shipped config, with one thread. Exits with 1 if any fails.

Each file in `variants/` goes on top of a config that it suits.
"""

import argparse
import sys
import time

from processes import Command

from runners.config.files import shipped_files


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("configs", nargs="*", default=shipped_files(), help="(default: all)")
    failed = False
    print("| Config | Result | Seconds |\n|---|---|---|")
    for config in parser.parse_args().configs:
        below = ["dqn.gin" if "atari" in config else "cartpole.gin"] * ("variants/" in config)
        flags = [f"--gin_files={file}" for file in (*below, config)]
        start = time.monotonic()
        result = Command("check", [*flags, "--gin_bindings=Runner.threads = 1"]).wait()
        summary = (result.stdout.splitlines() or [""])[-1]
        print(f"| `{config}` | {summary} | {time.monotonic() - start:.0f} |", flush=True)
        if result.status:
            failed = True
            print(result.stdout, result.stderr, file=sys.stderr, flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
