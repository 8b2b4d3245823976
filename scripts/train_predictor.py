#!/usr/bin/env python3
# SPDX-License-Identifier: BSD-3-Clause
"""Trains the sanitizer's predictor on the files of `timekits replay --samples`, one for each trace.

It judges the network on each trace in turn, trained on the others. Then it trains on all of them,
and writes the table that the engine uses. It needs scikit-learn.
"""

import argparse
import csv
import itertools
import math
import random
import statistics
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from checkout import CHECKOUT, ENVIRONMENT, use_environment

TABLE = CHECKOUT / "module/bdev_timetravel/sanitize/predictor_table.h"
SEED = 1
STEPS = 10
MOST_PREDICTION = 255
# So that a long trace does not outweigh the others.
SAMPLES_PER_TRACE = 4000
FEATURES = ("cleaned", "leveled", "written", "invalid")
CELLS = list(itertools.product(range(2), range(2), range(STEPS), range(STEPS)))

Cell = tuple[int, ...]
Sample = tuple[Cell, float]
Table = Mapping[Cell, float]


def read_samples(path: Path) -> list[Sample]:
    with path.open(newline="") as file:
        return [
            (tuple(int(row[name]) for name in FEATURES), float(row["later_invalid"]))
            for row in csv.DictReader(file)
        ]


def read_pollsan(path: Path) -> list[tuple[tuple[float, ...], float]]:
    with path.open(newline="") as file:
        return [
            (
                tuple(float(row[name]) for name in ("X_GC", "X_Wear", "X_Wr", "X_Inv")),
                float(row["Y"]),
            )
            for row in csv.DictReader(file)
        ]


def cell_of(shares: Sequence[float]) -> Cell:
    return (*map(round, shares[:2]), *(min(int(share * STEPS), STEPS - 1) for share in shares[2:]))


def middle_of(cell: Cell) -> list[float]:
    return [*cell[:2], *((step + 0.5) / STEPS for step in cell[2:])]


def pollsan_table(path: Path) -> Table:
    """Their grid is not ours, so each of our cells takes the entry nearest to its middle."""
    entries = read_pollsan(path)

    def nearest(point: Sequence[float]) -> float:
        return min(entries, key=lambda entry: math.dist(entry[0], point))[1]

    return {cell: nearest(middle_of(cell)) for cell in CELLS}


def train(traces: Iterable[list[Sample]]) -> Table:
    try:
        from sklearn.neural_network import MLPRegressor
    except ImportError:
        lock = CHECKOUT / "mk/requirements-training.txt"
        sys.exit(f"It needs scikit-learn: {ENVIRONMENT}/bin/python -m pip install -r {lock}")
    chance = random.Random(SEED)
    samples = [
        sample
        for trace in traces
        for sample in chance.sample(trace, min(len(trace), SAMPLES_PER_TRACE))
    ]
    network = MLPRegressor(
        hidden_layer_sizes=(128, 128, 128),
        activation="relu",
        solver="adam",
        learning_rate_init=0.001,
        random_state=SEED,
    )
    network.fit([middle_of(cell) for cell, _ in samples], [share for _, share in samples])
    shares = network.predict([middle_of(cell) for cell in CELLS])
    return {
        cell: round(min(max(float(share), 0), 1) * MOST_PREDICTION)
        for cell, share in zip(CELLS, shares, strict=True)
    }


def ranks(values: Sequence[float]) -> list[float]:
    """Equal values share the mean of their places."""
    places = defaultdict(list)
    for place, value in enumerate(sorted(values)):
        places[value].append(place)
    means = {value: statistics.fmean(shared) for value, shared in places.items()}
    return [means[value] for value in values]


def score(table: Table, samples: Sequence[Sample]) -> float:
    """Spearman's correlation, since polling uses only the order. One with no order scores 0."""
    predicted, actual = [table[cell] for cell, _ in samples], [share for _, share in samples]
    try:
        return statistics.correlation(ranks(predicted), ranks(actual))
    except statistics.StatisticsError:
        return 0


def judge(traces: Mapping[str, list[Sample]], final: Table, pollsan: Path | None) -> Iterator[str]:
    def row(*cells: str) -> str:
        return f"| {' | '.join(cells)} |"

    def figures(values: Iterable[float]) -> Iterator[str]:
        return (f"{value:.2f}" for value in values)

    rivals: dict[str, Table] = {"Invalid share alone": {cell: cell[-1] for cell in CELLS}}
    if pollsan:
        rivals["PollSan's table"] = pollsan_table(pollsan / "index_table.csv")
    yield row("Left out of training", "Samples", "Network", *rivals)
    yield row("---", *["---:"] * (2 + len(rivals)))
    scores = []
    for name, samples in traces.items():
        network = train(others for other, others in traces.items() if other != name)
        scores.append([score(table, samples) for table in (network, *rivals.values())])
        yield row(name, f"{len(samples):,}", *figures(scores[-1]))
    yield row("*Mean*", "", *figures(map(statistics.fmean, zip(*scores, strict=True))))
    if pollsan:
        theirs = [(cell_of(shares), y) for shares, y in read_pollsan(pollsan / "data_set.csv")]
        their_scores = (score(table, theirs) for table in (final, *rivals.values()))
        yield row("PollSan's own samples", f"{len(theirs):,}", *figures(their_scores))


def as_c(table: Table) -> str:
    lines = [
        "/* SPDX-License-Identifier: BSD-3-Clause */",
        "",
        "/* Generated by scripts/train_predictor.py, for predictor.c alone. */",
        "",
        "#ifndef TT_SANITIZE_PREDICTOR_TABLE_H",
        "#define TT_SANITIZE_PREDICTOR_TABLE_H",
        "",
        '#include "sanitize/predictor.h"',
        "",
        "/* By cleaned, leveled, written and invalid. */",
        "static const uint8_t g_predictions[2][2][TT_SHARE_STEPS][TT_SHARE_STEPS] = {",
    ]
    for start in itertools.product(range(2), range(2), range(STEPS)):
        index = "".join(f"[{part}]" for part in start)
        values = ", ".join(str(table[(*start, invalid)]) for invalid in range(STEPS))
        lines.append(f"\t{index} = {{{values}}},")
    return "\n".join([*lines, "};", "", "#endif", ""])


def main() -> None:
    use_environment()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("samples", type=Path, nargs="+", help="a file for each trace")
    parser.add_argument("--output", type=Path, default=TABLE, help="default: %(default)s")
    parser.add_argument(
        "--pollsan",
        type=Path,
        metavar="FOLDER",
        help="also compare with PollSan's data_set.csv and index_table.csv",
    )
    args = parser.parse_args()
    traces = {}
    for path in args.samples:
        try:
            samples = read_samples(path)
        except (OSError, KeyError, TypeError, ValueError) as error:
            parser.error(f"{path} is not a file of timekits replay --samples: {error!r}")
        if samples:
            traces[path.stem] = samples
        else:
            print(f"Left out: {path} has no samples. Loop its trace for longer", file=sys.stderr)
    if len(traces) < 2:
        parser.error("it takes the samples of two traces or more, to leave one out")
    final = train(traces.values())
    for line in judge(traces, final, args.pollsan):
        print(line, flush=True)
    args.output.write_text(as_c(final))


if __name__ == "__main__":
    main()
