"""The window.

`playback` runs a scenario on a thread of its own and knows nothing of pygame. For each step it
publishes a snapshot, which `panels` draw with the tools in `graphics`. `window` joins the two, and
`launch` holds the main loop.

The window opens before the simulator is imported, which takes a while. So only `session` and what
builds on it in `playback` import the code that runs a scenario; other files import that for types
alone, or late.
"""

import os

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")

from bayesfilter_sim.viewer.display import require_display
from bayesfilter_sim.viewer.launch import watch, watch_log

__all__ = ["require_display", "watch", "watch_log"]
