"""Play, pause, seek and intervene. The window calls this, and it never blocks for long."""

import time
from collections import deque
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bayesfilter_sim.viewer.playback.file_watcher import FileWatcher
from bayesfilter_sim.viewer.playback.request import PlaybackRequest
from bayesfilter_sim.viewer.playback.sources import ScenarioSource, Source
from bayesfilter_sim.viewer.playback.walls import Stroke
from bayesfilter_sim.viewer.playback.worker import Worker

if TYPE_CHECKING:
    from bayesfilter_sim.viewer.playback.session import Session
    from bayesfilter_sim.viewer.playback.snapshot import DisplaySnapshot

SPEEDS = (0.1, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0)
# A long seek shows its progress at intervals of this many seconds.
SLICE = 0.1
NOTICE_SECONDS = 6.0
OVER = "The run is over."


class Player:
    """The window changes `request`, and `update` has the worker thread compute a `snapshot` for it.

    `snapshot` is None until the first is ready. Commands that change the run wait in a queue
    until the worker is idle, so only one thread uses the session at a time.
    """

    def __init__(self, source: Source, speed: float = 1.0, limit: int | None = None) -> None:
        self.first_source = self.source = source
        self.speed = speed
        self.limit = limit
        self.worker = Worker()
        self.request = PlaybackRequest()
        self.session: Session | None = None
        self.snapshot: DisplaySnapshot | None = None
        self.watcher = FileWatcher()
        self.error: BaseException | None = None
        """What stopped the last job or reload. It stays until the next good load."""
        self.failure: BaseException | None = None
        """Like `error`, but set only when a simulation step raised."""
        self.opening: Source | None = None
        self._stepped: int | None = None
        self._submitted: PlaybackRequest | None = None
        """The last request given to the worker."""
        self._commands: deque[Callable[[], None]] = deque()
        self._on_done: Callable[[Any], None] = self._publish
        self._backlog = 0.0
        """Seconds of playing time that steps have not yet caught up with."""
        self._notice = ("", 0.0)
        self._intervened = False
        self._prepared = False
        self.open(source)

    @property
    def settled(self) -> bool:
        """Whether `snapshot` shows all that was asked for."""
        return not (self.worker.busy or self._commands) and self.request == self._submitted

    @property
    def stepping(self) -> bool:
        """Whether the user came to this step by `step`, and so sees predict and innovate apart."""
        return not self.request.playing and self._stepped == self.request.step

    @property
    def notice(self) -> str:
        text, since = self._notice
        untrue = text.startswith(OVER) and self.request.playing
        return text if time.perf_counter() - since < NOTICE_SECONDS and not untrue else ""

    def notify(self, text: str) -> None:
        self._notice = text, time.perf_counter()

    def dismiss(self) -> None:
        self.error = None
        self.notify("")

    def open(self, source: Source) -> None:
        """Start another run. If it cannot be opened, this one goes on."""
        self._commands.append(partial(self._open, source))

    def play(self, playing: bool = True) -> None:
        ended = playing and self.session and self.request.step >= self.session.last_step
        step = 0 if ended else self.request.step
        self.request = self.request._replace(step=step, playing=playing, predicting=False)
        self._backlog = 0

    def toggle(self) -> None:
        self.play(not self.request.playing)

    def restart(self) -> None:
        """Go back to the start, and forget every intervention."""
        self._commands.append(lambda: self._open(self.source, self.request.playing))

    def back(self) -> None:
        self.seek(self.request.step - 1)

    def seek(self, step: int) -> None:
        step = min(max(step, 0), self.session.last_step if self.session else 0)
        self.request = self.request._replace(step=step, playing=False, predicting=False)
        self._stepped = None

    def step(self) -> None:
        """Pause, and go half a step on: to the next prediction, or from it to the posterior."""
        before = self.request.step
        self.seek(before if self.request.predicting else before + 1)
        self.request = self.request._replace(predicting=self.request.step > before)
        self._stepped = self.request.step

    def change_speed(self, notches: int) -> None:
        """Go to the next of `SPEEDS`: up for 1, and down for -1."""
        further = (speed for speed in SPEEDS[::notches] if (speed - self.speed) * notches > 0)
        self.speed = next(further, self.speed)

    def look_at(self, name: str) -> None:
        self.request = self.request._replace(focus=name)

    def intervene(self, entry: Mapping[str, Any]) -> None:
        """Add a fault or an action, and take the step in which it happens."""
        self._commands.append(partial(self._intervene, entry))

    def paint(self, stroke: Stroke | None) -> None:
        """Start again with a stroke added to the floor, or with None, the last one taken back."""
        self._commands.append(partial(self._paint, stroke))

    def save(self) -> None:
        self._commands.append(self._save)

    def update(self, seconds: float, timeout: float) -> None:
        """Let `seconds` pass, and wait up to `timeout` for the step that is then due."""
        self._collect(0.0)
        if self.request.playing and self.snapshot:
            self._backlog += seconds * self.speed
        if not self.worker.busy:
            self._start_next()
        self._collect(timeout)

    def show(self, step: int, exact: bool = True) -> None:
        """Go to a step now, on this thread. It is for when there is no user to keep waiting."""
        from bayesfilter_sim.viewer.playback.snapshot import take_snapshot

        assert self.session is not None
        self.source.prepare(step)
        self.session.go_to(step)
        self.request = self._submitted = self.request._replace(step=step)
        self.snapshot = take_snapshot(self.session, self.request, exact)

    def _start_next(self) -> None:
        if not self._commands and self.watcher.changed():
            self._open(self.source, notice=f"Reloaded {self.source.path.name}.")
        elif self._commands:
            self._commands.popleft()()
        elif session := self.session:
            if self.request.playing and self.request.step == session.step:
                self._pace(session)
            if self.request != self._submitted:
                self._submit(partial(session.go_to, self.request.step, SLICE))
            elif self._backlog and not self._prepared:
                # The initial belief stays on show for a moment, which a first run can put to use.
                self._prepared = True
                self._start(partial(self.source.prepare, 1), lambda _: None)

    def _pace(self, session: "Session") -> None:
        """Move the request on by the steps whose time has come, and pause at the end."""
        step = session.step
        end = last = session.last_step
        if self.limit is not None:
            end = min(self.limit, last)
        elif not self._intervened and step < session.run.source.steps:
            end = session.run.source.steps
        # Time that a slow machine could not keep up with is dropped.
        self._backlog = min(self._backlog, session.seconds_after(step) + SLICE * self.speed)
        while step < end and self._backlog >= session.seconds_after(step):
            self._backlog -= session.seconds_after(step)
            step += 1
        self.request = self.request._replace(step=step, playing=step < end)
        if step >= end and self.limit is None:
            self.notify(f"{OVER} Space {'plays it again' if step == last else 'goes on'}.")

    def _submit(self, move: Callable[[], None]) -> None:
        session = self.session
        source = self.source
        request = self.request
        assert session is not None

        def job() -> "DisplaySnapshot":
            from bayesfilter_sim.viewer.playback.snapshot import take_snapshot

            source.prepare(request.step)
            move()
            return take_snapshot(session, request, exact=not request.playing)

        self._submitted = request
        self._start(job, self._publish)

    def _publish(self, snapshot: "DisplaySnapshot") -> None:
        assert self._submitted is not None
        shown = self._submitted._replace(step=snapshot.frame.step, predicting=snapshot.predicting)
        if self.request == self._submitted and shown.step == self.request.step:
            self.request = shown
        self.snapshot = snapshot
        self._submitted = shown

    def _intervene(self, entry: Mapping[str, Any]) -> None:
        assert self.session is not None
        try:
            self.session.add(entry)
        except ValueError as error:
            self.notify(f"That cannot be done here: {getattr(error, 'cause', error)}.")
        else:
            self.request = self.request._replace(step=self.session.step + 1, predicting=False)
            self._backlog = 0.0
            self._intervened = True
            self._submit(partial(self.session.go_to, self.request.step))

    def _paint(self, stroke: Stroke | None) -> None:
        source = self.source
        if isinstance(source, ScenarioSource) and (stroke or source.strokes):
            strokes = (*source.strokes, stroke) if stroke else source.strokes[:-1]
            notice = "The run starts again on the new floor. Ctrl+S saves it, and Ctrl+Z undoes."
            self._open(source._replace(strokes=strokes), self.request.playing, notice)

    def _save(self) -> None:
        assert self.session is not None
        try:
            written = self.source.save(self.session.run)
        except (ValueError, OSError) as error:
            self.notify(f"Nothing was saved: {error}")
        else:
            self.notify(f"Saved as {written}. The commands watch and test replay it.")

    def _open(self, source: Source, playing: bool = True, notice: str = "") -> None:
        focus = self.request.focus if source.path == self.source.path else ""
        request = PlaybackRequest(playing=playing, focus=focus)

        def job() -> "tuple[Session, DisplaySnapshot, list[Path]]":
            from bayesfilter_sim.viewer.playback.session import Session
            from bayesfilter_sim.viewer.playback.snapshot import take_snapshot

            session = Session(source.open())
            first = take_snapshot(session, request, exact=not request.playing)
            return session, first, source.files(session.run)

        def adopt(opened: "tuple[Session, DisplaySnapshot, list[Path]]") -> None:
            self.session, self.snapshot, files = opened
            self.watcher.follow(files)
            self.source = source
            if source.path == self.first_source.path:
                self.first_source = source  # Coming back to it keeps its painted walls.
            self.error = None
            self._backlog = 0.0
            self._intervened = self._prepared = False
            self.request = self._submitted = request
            self.notify(notice)

        self.opening = source
        self._start(job, adopt)

    def _start(self, job: Callable[[], Any], then: Callable[[Any], None]) -> None:
        self._on_done = then
        self.worker.start(job)

    def _collect(self, timeout: float) -> None:
        """Take the worker's result if it is ready. An error before the first step is raised."""
        future = self.worker.finished(timeout)
        if future is None:
            return
        self.opening = None
        if future.exception() is None or self.snapshot is None:
            return self._on_done(future.result())
        self.error = future.exception()
        if self._on_done == self._publish:
            self.failure = self.error
            paused = PlaybackRequest(self.snapshot.frame.step, False, focus=self.request.focus)
            self.request = self._submitted = paused
        return None
