"""The window.

`playback` runs a scenario on a thread of its own and knows nothing of pygame. `panels` draw what
it publishes, with the tools in `drawing`. `window` joins them, and `launch` runs the whole.
"""

import os

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")

from bayesfilter_sim.viewer.display import require_display
from bayesfilter_sim.viewer.launch import watch, watch_log

__all__ = ["require_display", "watch", "watch_log"]
