"""What a person sees while a run trains: a progress bar, or plain lines in a log file."""

import html
import sys
import time
from collections.abc import Mapping
from typing import Any

from tqdm import tqdm

from runners.system.messages import PLAIN_SECONDS, duration, say


def _in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


class _NotebookBar:
    """The part of tqdm that is used here, as one output that is redrawn. tqdm's needs widgets."""

    write = staticmethod(say)

    def __init__(self, fraction: float) -> None:
        from IPython.display import display

        self.n = fraction
        self._output = display(self._drawn(""), raw=True, display_id=True)

    def _drawn(self, text: str) -> dict[str, str]:
        bar = f'<progress value="{self.n:.4f}"></progress> {html.escape(text)}'
        return {"text/html": bar, "text/plain": f"{self.n:.0%} {text}"}

    def set_description_str(self, text: str) -> None:
        self._output.update(self._drawn(text), raw=True)

    def close(self) -> None:
        self._output.update({"text/html": "", "text/plain": ""}, raw=True)


class Display:
    """Shows steps a second, the recent return and the time left."""

    def __init__(self, iterations: int, step: int, fraction: float) -> None:
        self._iterations = iterations
        self._bar: Any = None
        if _in_notebook():
            self._bar = _NotebookBar(fraction)
        elif sys.stdout.isatty():
            layout = "{percentage:3.0f}%|{bar}| {desc}"
            self._bar = tqdm(
                total=1.0,
                initial=fraction,
                file=sys.stdout,
                bar_format=layout,
                dynamic_ncols=True,
                leave=False,
            )
        self._period = 1.0 if self._bar else PLAIN_SECONDS
        now = time.monotonic()
        self._due = now + min(self._period, 10)
        self._last = (now, step, fraction)
        self._speed = self._pace = 0.0  # steps, and shares of the run, a second

    def update(
        self, iteration: int, step: int, fraction: float, recent: float | None, evaluating: str
    ) -> None:
        """`fraction` is the share of the run that is done. `evaluating` says how far that is."""
        now = time.monotonic()
        if now < self._due:
            return
        self._due = now + self._period
        then, last_step, _ = self._last
        self._last = (now, step, fraction)
        if step > last_step:
            # Smoothed over about ten seconds, so that the fast warm-up is soon forgotten.
            weight = min((now - then) / 10, 1.0) if self._speed else 1.0
            self._speed += weight * ((step - last_step) / (now - then) - self._speed)
        if step and fraction:
            self._pace = self._speed * fraction / step
        parts = [f"iteration {iteration + 1}/{self._iterations}", f"step {step:,}"]
        parts.append(evaluating or f"{self._speed:,.0f} steps/s")
        if recent is not None:
            parts.append(f"return {recent:.1f}")
        if self._pace:
            parts.append(f"{duration((1 - fraction) / self._pace)} left")
        if self._bar is None:
            self.line(", ".join(parts))
        else:
            self._bar.n = fraction
            self._bar.set_description_str(", ".join(parts))

    def iteration(self, row: Mapping[str, Any]) -> None:
        """Shows a row of `iterations.csv`."""
        parts = [
            f"iteration {row['iteration'] + 1}/{self._iterations} done",
            f"step {row['step']:,}",
        ]
        for phase in ("train", "eval"):
            if count := row[f"{phase}_episodes"]:
                parts.append(f"{phase} return {row[f'{phase}_return']:.1f} ({count} episodes)")
        if row["steps_per_second"]:
            parts.append(f"{row['steps_per_second']:,.0f} steps/s")
        self.line(", ".join(parts))

    def line(self, text: str) -> None:
        if self._bar is not None:
            self._bar.write(text)
        else:
            say(text)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
