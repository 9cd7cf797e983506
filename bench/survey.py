"""Times many rows in each job, briefly, and spends further rounds only on those that may be short of the goal."""
import argparse
import itertools
import math
import statistics
from functools import partial
from typing import NamedTuple

from libraries import PEERS, Command, is_peer, run
from rounds import Job, Rounds, judge, measure, outclassed

GOAL = 0.9
DOUBTFUL = 1.0
WARM_UP = ["barrier"] * 3  # rows that begin a job, while the kernel spreads the ranks over the cores
HEADING = f"{'ratio':>6}{'ours, us':>13}{'peer, us':>13} {'peer':10}{'cores':9}"


class Cell(NamedTuple):
    ratio: float  # 0 if our job failed, and NaN if there is nothing to compare
    ours: float
    theirs: float
    peer: str
    at: str
    rounds: int

    def __str__(self) -> str:
        return f"{self.ratio:6.2f}{self.ours:13.3f}{self.theirs:13.3f} {self.peer:10}{f'{self.at} x{self.rounds}':9}"


def parser(description: str) -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    options.add_argument("--peers", type=lambda text: text.split(","), default=list(PEERS), help=",".join(PEERS))
    options.add_argument("--rounds", type=int, default=3, help="the most that a row gets (default: %(default)s)")
    options.add_argument("--batch", type=float, default=0.5, help="milliseconds; a row takes about ten batches (default: %(default)s)")
    options.add_argument("--mpicc", help="the compiler wrapper of an installed Methane (default: build this tree's)")
    options.add_argument("--top", type=int, default=60, help="lines to print (default: %(default)s)")
    return options


def time_rows(name: str, command: Command, rows: list[str], batch: float) -> dict[str, float]:
    """If a row ends its job, another job takes the rest: without that call's other sizes, if none has worked."""
    times = dict.fromkeys(rows, math.inf)
    while rows:
        printed, succeeded = run(name, command, ["-brief", str(batch), *WARM_UP, *rows])
        if WARM_UP[0] not in printed:
            break
        done = list(itertools.takewhile(printed.__contains__, rows))
        if done == rows and not succeeded and not is_peer(name):
            done.pop()  # a failure at the end must show too
        times |= {row: printed[row] for row in done}
        hopeless = None if done else rows[0].split(":")[0]
        rows = [row for row in rows[len(done) + 1:] if row.split(":")[0] != hopeless]
    return times


def in_doubt(rounds: Rounds, row: str, ours: str) -> bool:
    """Whether a low ratio has only one round behind it, or the rounds fall on both sides of the goal."""
    ratios = judge(rounds, row, ours).ratios
    return len(ratios) == 1 and ratios[0] < DOUBTFUL or min(ratios, default=GOAL) < GOAL <= max(ratios)


def plan(commands: dict[str, Command], rows: list[str], batch: float, rounds: Rounds, at: str) -> dict[str, Job]:
    wanted: dict[str, list[str]] = {}
    for row in rows:
        ours = [name for name in commands if not is_peer(name) and (not rounds or in_doubt(rounds, row, name))]
        peers = set(filter(is_peer, commands)) - outclassed(rounds.get(at, []), row)
        for name in [*ours, *peers] if ours else []:
            wanted.setdefault(name, []).append(row)
    return {name: partial(time_rows, name, commands[name], its, batch) for name, its in wanted.items()}


def survey(commands: dict[str, Command], rows: list[str], args: argparse.Namespace) -> dict[tuple[str, str], Cell]:
    """A cell for each of our commands and each row."""
    rounds = measure(args.rounds, partial(plan, commands, rows, args.batch))
    cells = {}
    for name in itertools.filterfalse(is_peer, commands):
        for row in rows:
            ratio, at, ratios, best, medians = judge(rounds, row, name)
            ours, theirs = medians.get(name, math.nan), medians.get(best, math.nan)
            cells[name, row] = Cell(ratio if ratios or ours == math.inf else math.nan, ours, theirs, best, at, len(ratios))
    return cells


def tally(cells: list[Cell]) -> str:
    ratios = [cell.ratio for cell in cells if not math.isnan(cell.ratio)]
    text = f"{sum(ratio < GOAL for ratio in ratios)} of {len(ratios)} under {GOAL}"
    if any(ratios):
        text += f", geometric mean {statistics.geometric_mean(filter(None, ratios)):.2f}"
    return text + f", {len(cells) - len(ratios)} not compared" * (len(cells) > len(ratios))


def badness(cell: Cell) -> float:
    """The key that sorts the worst first."""
    return math.inf if math.isnan(cell.ratio) else cell.ratio
