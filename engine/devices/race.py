"""The stopping rule: which candidates to time next and how often, and when each has been timed enough."""

import math
import statistics
from collections.abc import Collection, Sequence

from engine.core.trust import times_among

ENOUGH = 12  # samples behind any figure that is exported or compared against

# A round: how many bursts each entrant gets, the samples in a burst, and how far behind the leader it may then be.
_HEATS = ((1, 1, 0.20), (1, 4, 0.06))
_FINAL_BURST, _FINAL_MARGIN = 8, 0.015
_SIGMAS = 3.0
_BLANK_ROUNDS = 3  # in which an entrant gives no sample, before it is given up
_FINAL_US = 150_000  # of kernel time, after which a finalist has enough samples however few they are

# Long kernels take a GPU to its power limit, and as its clock falls their order changes: on an H100, one that ties at
# first can end 15% behind. So they stay in the race for longer, and a close one goes on until the clock has fallen.
_LONG_US, _LONG_MARGIN, _SUSTAINED_US = 100, 0.04, 400_000
# AITER times a kernel in one burst on a rested GPU. So where the clock fell, those that may win run such a lap too.
_FALLEN, _LAPS, _LAP_US = 1.035, 3, 1_000_000
_REST_S, _BETWEEN_LAPS_S = 0.8, 0.15


def summarise(samples: Sequence[float]) -> tuple[float, float]:
    """The mean and standard deviation, less outliers beyond 1.5 IQR. That mean is AITER's `us`."""
    if not samples:
        return math.inf, 0.0
    if len(samples) >= 4:
        low, _, high = statistics.quantiles(samples, n=4, method="inclusive")
        samples = [sample for sample in samples if low - 1.5 * (high - low) <= sample <= high + 1.5 * (high - low)]
    mean = sum(samples) / len(samples)
    return mean, math.sqrt(sum((sample - mean) ** 2 for sample in samples) / max(1, len(samples) - 1))


class Race:
    """Times entrants, numbered from 0, in turns, so that drift falls on all alike, and drops the slow ones early.

    The first call of a burst only loads the kernel's code. It can save an entrant from being dropped, so that one
    outlier never does that, but it is no sample. Nor is a reading that cannot be a time, such as zero.
    """

    def __init__(
        self,
        entrants: int,
        kept: Collection[int] = (),
        unranked: Collection[int] = (),
        most: int = 101,
        laps: bool = True,
    ):
        """`kept` entrants get `ENOUGH` samples however slow they are. `unranked` ones cannot be the leader.

        Laps never change the order, so they are run only for a table that records the winner's time.
        """
        self.samples: list[list[float]] = [[] for _ in range(entrants)]
        self._fastest = [math.inf] * entrants
        self._running = list(range(entrants))
        self._kept, self._unranked, self._most = kept, unranked, max(most, ENOUGH)
        self._blank_rounds = [0] * entrants
        self._behind = [math.inf] * entrants  # as a multiple of the leader's time, when they last ran in turns
        self._round, self._leader, self._long = 0, 0, False
        self._most_laps = _LAPS if laps else 0
        self._laps_due: list[int] = []
        self._laps: dict[int, list[float]] = {}

    @property
    def rest_s(self) -> float:
        """How long the GPU should be idle before the next round."""
        return 0.0 if not self._laps_due else _BETWEEN_LAPS_S if self._laps else _REST_S

    def next_round(self) -> list[tuple[int, int]]:
        """Bursts to time, in order, as (entrant, calls); none when the race is over."""
        if not self._running:
            due = self._laps_due[:1]
            return [(each, 1 + max(ENOUGH, min(self._most, int(_LAP_US / self._fastest[each])))) for each in due]
        if self._round < len(_HEATS):
            turns, length, _ = _HEATS[self._round]
        else:  # a round costs a start of the profiler, so each one doubles the samples
            have = min(len(self.samples[entrant]) for entrant in self._running)
            wanted = min(max(have, ENOUGH), self._most - have) if have < self._most else have
            turns, length = -(-wanted // _FINAL_BURST), _FINAL_BURST
        orders = (self._running[:: -1 if (self._round + turn) % 2 else 1] for turn in range(turns))
        return [(entrant, length + 1) for order in orders for entrant in order]

    def record(self, bursts: Sequence[tuple[int, Sequence[float]]]) -> None:
        """Take in a round's times."""
        if self._laps_due:
            self._laps[self._laps_due.pop(0)] = times_among(bursts[0][1][1:])
            return
        self._take(bursts)
        figures = {entrant: self._mean_and_error(entrant) for entrant in self._running if self.samples[entrant]}
        if not figures:
            self._round += 1
            return
        self._leader = min(figures, key=lambda entrant: (entrant in self._unranked, figures[entrant]))
        leader_us, leader_error = figures[self._leader]
        for entrant, (mean, _) in figures.items():
            self._behind[entrant] = mean / leader_us
        heat, self._long = self._round < len(_HEATS), leader_us >= _LONG_US
        margin = _HEATS[self._round][2] if heat else _LONG_MARGIN if self._long else _FINAL_MARGIN
        self._round += 1

        def hopeless(entrant: int) -> bool:
            mean, error = figures[entrant]
            at_best = self._fastest[entrant] if heat else mean - _SIGMAS * math.hypot(error, leader_error)
            return at_best > leader_us * (1 + margin)

        def owed(entrant: int) -> bool:
            return len(self.samples[entrant]) < (ENOUGH if entrant in self._kept else 1)

        stay = [entrant for entrant in self._running if owed(entrant) or not hopeless(entrant)]
        contested = len(set(stay).difference(self._unranked)) > 1
        warming = self._long and contested and sum(sum(self.samples[entrant]) for entrant in stay) < _SUSTAINED_US
        if not warming and all(entrant in figures and self._settled(entrant, figures[entrant][0]) for entrant in stay):
            stay = []
            if self._long and summarise(self.reported(self._leader))[0] > _FALLEN * self._fastest[self._leader]:
                close = (each for each in figures if self._behind[each] <= 1 + _FINAL_MARGIN)
                self._laps_due = sorted(set(close).difference(self._unranked), key=self._behind.__getitem__)[
                    : self._most_laps
                ]
        self._running = stay

    def reported(self, entrant: int) -> list[float]:
        """The samples behind its `us`: as many as AITER would take, so that the GPU was no hotter than for AITER."""
        return self._laps.get(entrant) or self.samples[entrant][: self._most]

    def rank_us(self, entrant: int) -> float | None:
        """The time that a long kernel ranks by, since its own was taken at another clock than the winner's."""
        return summarise(self.reported(self._leader))[0] * self._behind[entrant] if self._long else None

    def _take(self, bursts: Sequence[tuple[int, Sequence[float]]]) -> None:
        before = {entrant: len(self.samples[entrant]) for entrant in self._running}
        for entrant, readings in bursts:
            self.samples[entrant] += times_among(readings[1:])
            self._fastest[entrant] = min([self._fastest[entrant], *times_among(readings)])
        for entrant, count in before.items():
            self._blank_rounds[entrant] += len(self.samples[entrant]) == count
        self._running = [entrant for entrant in self._running if self._blank_rounds[entrant] < _BLANK_ROUNDS]

    def _mean_and_error(self, entrant: int) -> tuple[float, float]:
        mean, spread = summarise(self.samples[entrant])
        return mean, spread / math.sqrt(len(self.samples[entrant]))

    def _settled(self, entrant: int, mean: float) -> bool:
        count = len(self.samples[entrant])
        return count >= ENOUGH and (count >= self._most or count * mean >= _FINAL_US)
