"""Play, pause, seek and intervene. The window calls this, and it never blocks for long."""

import time
from collections import deque
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from bayesfilter_sim.viewer.playback.edits import Edits
from bayesfilter_sim.viewer.playback.sources import Source
from bayesfilter_sim.viewer.playback.worker import Worker

if TYPE_CHECKING:
    from bayesfilter_sim.viewer.playback.moment import Moment
    from bayesfilter_sim.viewer.playback.session import Session

SPEEDS = (0.1, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0)
# Seconds: of stepping between two pictures on a long seek, and for which a notice stays.
SLICE, NOTICE = 0.1, 6.0
OVER = "The run is over."


class Wish(NamedTuple):
    """What the window wants to show."""

    step: int = 0
    playing: bool = True
    predicting: bool = False
    focus: str = ""


class Player:
    """`moment` is the latest step to have been worked out, and None until the first."""

    def __init__(self, source: Source, speed: float = 1.0, limit: int | None = None) -> None:
        self.origin = self.source = source
        self.speed, self.limit = speed, limit
        self.worker, self.wish = Worker(), Wish()
        self.session: Session | None = None
        self.moment: Moment | None = None
        self.edits = Edits()
        self.error: BaseException | None = None
        """What stopped the last job or reload. It stays until the next good load."""
        self.failure: BaseException | None = None
        """The same, if it was a step that raised."""
        self.opening: Source | None = None
        self._stepped: int | None = None
        self._granted: Wish | None = None
        self._orders: deque[Callable[[], None]] = deque()
        self._then: Callable[[Any], None] = self._publish
        self._owed = 0.0
        self._notice, self._intervened = ("", 0.0), False
        self.open(source)

    @property
    def settled(self) -> bool:
        """Whether `moment` shows all that was asked for."""
        return not (self.worker.busy or self._orders) and self.wish == self._granted

    @property
    def stepping(self) -> bool:
        """Whether this step was reached by halves."""
        return not self.wish.playing and self._stepped == self.wish.step

    @property
    def notice(self) -> str:
        text, since = self._notice
        untrue = text.startswith(OVER) and self.wish.playing
        return text if time.perf_counter() - since < NOTICE and not untrue else ""

    def tell(self, text: str) -> None:
        self._notice = text, time.perf_counter()

    def dismiss(self) -> None:
        self.error = None
        self.tell("")

    def open(self, source: Source) -> None:
        """Start another run. If it cannot be opened, this one goes on."""
        self._orders.append(partial(self._open, source))

    def play(self, playing: bool = True) -> None:
        ended = playing and self.session and self.wish.step >= self.session.last_step
        step = 0 if ended else self.wish.step
        self.wish, self._owed = self.wish._replace(step=step, playing=playing, predicting=False), 0

    def toggle(self) -> None:
        self.play(not self.wish.playing)

    def restart(self) -> None:
        """Go back to the start, and forget every intervention."""
        self._orders.append(lambda: self._open(self.source, self.wish.playing))

    def back(self) -> None:
        self.seek(self.wish.step - 1)

    def seek(self, step: int) -> None:
        step = min(max(step, 0), self.session.last_step if self.session else 0)
        self.wish = self.wish._replace(step=step, playing=False, predicting=False)
        self._stepped = None

    def step(self) -> None:
        """Pause, and go half a step on: to the next prediction, or from it to the posterior."""
        halfway, before = self.wish.predicting, self.wish.step
        self.seek(before + (not halfway))
        self.wish = self.wish._replace(predicting=self.wish.step > before)
        self._stepped = self.wish.step

    def change_speed(self, notches: int) -> None:
        faster = [speed for speed in SPEEDS[::notches] if (speed - self.speed) * notches > 0]
        self.speed = faster[0] if faster else self.speed

    def look_at(self, name: str) -> None:
        self.wish = self.wish._replace(focus=name)

    def intervene(self, entry: Mapping[str, Any]) -> None:
        """Add a fault or an action, and take the step in which it happens."""
        self._orders.append(partial(self._intervene, entry))

    def save(self) -> None:
        self._orders.append(self._save)

    def update(self, seconds: float, patience: float) -> None:
        """Let `seconds` pass, and wait up to `patience` for the step that is then due."""
        self._collect(0.0)
        if self.wish.playing and self.moment:
            self._owed += seconds * self.speed
        if not self.worker.busy:
            self._start_next()
        self._collect(patience)

    def show(self, step: int, exact: bool = True) -> None:
        """Go to a step now, on this thread. It is for when there is no user to keep waiting."""
        from bayesfilter_sim.viewer.playback.moment import describe

        assert self.session is not None
        self.session.go_to(step)
        self.wish = self._granted = self.wish._replace(step=step)
        self.moment = describe(self.session, self.wish, exact)

    def _start_next(self) -> None:
        if not self._orders and self.edits.happened():
            self._orders.append(
                partial(self._open, self.source, notice=f"Reloaded {self.source.path.name}.")
            )
        if self._orders:
            self._orders.popleft()()
        elif session := self.session:
            if self.wish.playing and self.wish.step == session.step:
                self._pace(session)
            if self.wish != self._granted:
                self._request(partial(session.go_to, self.wish.step, SLICE))

    def _pace(self, session: "Session") -> None:
        step, last = session.step, session.last_step
        end = last if self._intervened else session.run.scenario.steps
        end = min(self.limit, last) if self.limit is not None else end if step < end else last
        # Time that a slow machine could not keep up with is dropped.
        self._owed = min(self._owed, session.seconds_after(step) + SLICE * self.speed)
        while step < end and self._owed >= session.seconds_after(step):
            self._owed -= session.seconds_after(step)
            step += 1
        self.wish = self.wish._replace(step=step, playing=step < end)
        if step >= end and self.limit is None:
            self.tell(f"{OVER} Space {'plays it again' if step == last else 'goes on'}.")

    def _request(self, move: Callable[[], None]) -> None:
        session, wish = self.session, self.wish
        assert session is not None

        def job() -> "Moment":
            from bayesfilter_sim.viewer.playback.moment import describe

            move()
            return describe(session, wish, exact=not wish.playing)

        self._granted = wish
        self._start(job, self._publish)

    def _publish(self, moment: "Moment") -> None:
        assert self._granted is not None
        if self.wish == self._granted and moment.frame.step == self.wish.step:
            self.wish = self.wish._replace(predicting=moment.predicting)
        self.moment = moment
        self._granted = self._granted._replace(step=moment.frame.step, predicting=moment.predicting)

    def _intervene(self, entry: Mapping[str, Any]) -> None:
        assert self.session is not None
        try:
            self.session.add(entry)
        except ValueError as refusal:
            self.tell(f"That cannot be done here: {getattr(refusal, 'cause', refusal)}.")
        else:
            self.wish = self.wish._replace(step=self.session.step + 1, predicting=False)
            self._owed, self._intervened = 0.0, True
            self._request(partial(self.session.go_to, self.wish.step))

    def _save(self) -> None:
        assert self.session is not None
        try:
            path = self.source.save(self.session.run)
        except (ValueError, OSError) as error:
            self.tell(f"Nothing was saved: {error}")
        else:
            self.tell(f"Saved as {path}. The commands watch and test replay it.")

    def _open(self, source: Source, playing: bool = True, notice: str = "") -> None:
        wish = Wish(playing=playing, focus=self.wish.focus if source == self.source else "")

        def job() -> "tuple[Session, Moment, list[Path]]":
            from bayesfilter_sim.viewer.playback.moment import describe
            from bayesfilter_sim.viewer.playback.session import Session

            session = Session(source.open())
            return (
                session,
                describe(session, wish, exact=not wish.playing),
                source.files(session.run),
            )

        def adopt(opened: "tuple[Session, Moment, list[Path]]") -> None:
            self.session, self.moment, files = opened
            self.edits.follow(files)
            self.source, self.error, self._owed, self._intervened = source, None, 0.0, False
            self.wish = self._granted = wish
            self.tell(notice)

        self.opening = source
        self._start(job, adopt)

    def _start(self, job: Callable[[], Any], then: Callable[[Any], None]) -> None:
        self._then = then
        self.worker.start(job)

    def _collect(self, patience: float) -> None:
        future = self.worker.finished(patience)
        if future is None:
            return
        self.opening = None
        if future.exception() is None or self.moment is None:
            return self._then(future.result())
        self.error = future.exception()
        if self._then == self._publish:
            self.failure = self.error
            self.wish = self._granted = Wish(self.moment.frame.step, False, False, self.wish.focus)
        return None
