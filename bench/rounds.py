"""Runs the libraries in turn, and compares only times that were taken with the cores at one distance.

Whether the two cores share a cache moves any library's time by 2x, and a virtual machine's host
changes that at will. A job counts only if the distance was the same before and after it, and a round
is a job of each library at one distance.
"""
import functools
import math
import random
import statistics
import subprocess
from collections.abc import Callable
from typing import NamedTuple

from libraries import build_c, is_peer

SHARED_CACHE_NS = 120  # a line takes about 50 within a cache, and 250 between two
ATTEMPTS = 8  # at each job
OUTCLASSED = 1.5  # a peer that took this multiple of the best peer's time is not run again at that distance

Round = dict[str, dict[str, float]]  # microseconds, by figure and library; infinite if the job failed
Rounds = dict[str, list[Round]]  # by distance
Job = Callable[[], dict[str, float]]


@functools.cache
def probe() -> str:
    return build_c("distance", "gcc", "-lm")


def distance() -> str:
    return "near" if int(subprocess.check_output([probe()])) < SHARED_CACHE_NS else "far"


def measure(count: int, plan: Callable[[Rounds, str], dict[str, Job]]) -> Rounds:
    """Up to count rounds. Given those so far and a distance, plan returns the jobs of the next, or none to stop."""
    rounds: Rounds = {}
    begun: dict[str, tuple[dict[str, Job], Round]] = {}  # a round waits for the cores to come back
    spare = 0
    while sum(map(len, rounds.values())) < count and spare >= 0:
        at = distance()
        if at not in begun:
            begun[at] = plan(rounds, at), {}
            spare += (ATTEMPTS - 1) * len(begun[at][0])
        jobs, times = begun[at]
        if not jobs:
            break
        name = random.choice(sorted(jobs))
        figures = jobs[name]()
        if distance() != at:
            spare -= 1
            continue
        for figure, micros in figures.items():
            times.setdefault(figure, {})[name] = micros
        del jobs[name]
        if not jobs:
            rounds.setdefault(at, []).append(begun.pop(at)[1])
    return rounds


def outclassed(rounds: list[Round], figure: str) -> set[str]:
    """The peers that were too slow, when the figure was first taken, to be worth another job."""
    first = next((r[figure] for r in rounds if figure in r), {})
    peers = {name: micros for name, micros in first.items() if is_peer(name)}
    return {name for name, micros in peers.items() if micros > OUTCLASSED * min(peers.values())}


class Result(NamedTuple):
    ratio: float  # the fastest peer's time over ours, or 0 if either is missing
    at: str
    ratios: list[float]  # of each round
    best: str
    medians: dict[str, float]


def judge_at(at: str, rounds: list[dict[str, float]], ours: str) -> Result:
    medians = {n: statistics.median(r[n] for r in rounds if n in r) for n in set().union(*rounds)}
    best = min((n for n in medians if is_peer(n) and medians[n] < math.inf), key=medians.__getitem__, default="none")
    ratios = [r[best] / r[ours] for r in rounds if ours in r and r.get(best, math.inf) < math.inf]
    return Result(statistics.median(ratios or [0]), at, ratios, best, medians)


def judge(rounds: Rounds, figure: str, ours: str) -> Result:
    """The median ratio of the rounds at one distance, and the lower of the two if both occurred."""
    results = [judge_at(at, [r.get(figure, {}) for r in steady], ours) for at, steady in rounds.items()]
    return min(results, key=lambda r: (not r.ratios, r.ratio), default=judge_at("unsteady", [], ours))
