"""A progress bar on stderr that shows itself only once a run has proved long."""

import sys
import time
from typing import Any

_QUIET_SECONDS = 1.0
_LONG_SECONDS = 300.0  # an estimate above this brings out the stage's advice
_SETTLING_SECONDS = 2.0


class Progress:
    """``shown=None`` shows the bar in a terminal or a notebook, and ``True`` shows it anywhere, from the start."""

    def __init__(self, shown: bool | None) -> None:
        self._due = time.monotonic() + (0.0 if shown else _QUIET_SECONDS)
        if shown is None:
            shown = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        self._shown = shown
        self._bar: Any = None
        self._name = ""

    def stage(self, name: str, total: float, advice: str = "") -> None:
        """Start a stage of ``total`` units. ``advice`` is printed once, if the stage is going to take many minutes."""
        self.close()
        self._name, self._total, self._advice = name, max(total, 1), advice
        self._done, self._started = 0.0, time.monotonic()
        self.advance(0)

    def advance(self, amount: float) -> None:
        if not (self._shown and self._name):
            return
        self._done = min(self._done + amount, self._total)
        now = time.monotonic()
        if now < self._due:
            return
        if self._bar is None:
            from tqdm import tqdm

            layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
            self._bar = tqdm(
                desc=self._name, total=self._total, initial=self._done, bar_format=layout, leave=False, miniters=0
            )
        self._bar.update(self._done - self._bar.n)
        elapsed = now - self._started
        if self._advice and self._done and elapsed > _SETTLING_SECONDS:
            remaining = elapsed * (self._total / self._done - 1)
            if remaining > _LONG_SECONDS:
                self._bar.write(f"About {remaining / 60:.0f} minutes to go. {self._advice}", file=sys.stderr)
                self._advice = ""

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
        self._bar, self._name = None, ""
