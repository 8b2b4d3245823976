# SPDX-License-Identifier: BSD-3-Clause
"""What timekits shows: sizes, tables, the progress bar, metrics, the tree and the forecast."""

import io
import sys
import time
import tracemalloc

import pytest

from spdk_timetravel.timekits import cli, display
from spdk_timetravel.timekits.commands.metrics import exposition
from spdk_timetravel.timekits.commands.snapshots import draw
from spdk_timetravel.timekits.forecast import Forecast, forecast
from spdk_timetravel.timekits.progress import Progress

GIB = 1 << 30


@pytest.mark.parametrize(
    ("count", "text"),
    [(0, "0 B"), (1023, "1023 B"), (1536, "1.5 KiB"), (GIB - 1, "1 GiB"), (1 << 63, "8192 PiB")],
)
def test_sizes(count, text):
    assert display.size(count) == text


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(-5, "0s"), (59.9, "59s"), (61, "1min 1s"), (259_260, "3d"), (273_600, "3d 4h")],
)
def test_durations(seconds, text):
    assert display.duration(seconds) == text


def test_nothing_that_a_terminal_acts_on_is_printed():
    assert display.printable("é\x1b[2J\x9b\u202e\n\udc80") == r"é\x1b[2J\x9b\u202e\n\udc80"


def test_columns_line_up_on_the_screen():
    rows = [["磁盘", "1"], ["e\u0301", "2"], ["\a", "3"]]
    assert display.table(rows) == ["磁盘  1", "e\u0301     2", r"\x07  3"]


@pytest.mark.parametrize(
    "text", ["[bold]x[/]", ":smile:", "{0}%s", "<b>&amp;", "007", "1e3", "  x", "x" * 5000]
)
def test_a_cell_is_shown_as_it_is(text):
    rows = [[text, text], ["", "-"], ["", ""]]
    assert display.table(rows) == [f"{text}  {text}", " " * len(text) + "  -", ""]


def test_tables_of_no_rows_and_of_one_column():
    assert display.table([]) == []
    assert display.table([["a"], [""], ["bc"]]) == ["a", "", "bc"]


def test_one_long_path_does_not_cost_memory_in_every_row():
    rows = [["1 B", "x" * 100_000], *[["2 B", "y"]] * 1000]
    tracemalloc.start()
    try:
        assert display.table(rows)[1] == "2 B  y"
        assert tracemalloc.get_traced_memory()[1] < 20 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("name", "label"),
    [
        ("tt0", "tt0"),
        ('a",store="b"} 1\n\\', r"a\",store=\"b\"} 1\n\\"),
        ("\r\x85\u2028磁", "\r\x85\u2028磁"),
    ],
)
def test_metrics_have_the_volume_first_and_whole_numbers(name, label):
    def sample(metric, value, **more):
        labels = {"volume": name, "store": "0-1", **more}
        return {"name": f"timetravel_{metric}", "labels": labels, "value": value}

    samples = [
        sample("space_total_bytes", (1 << 60) + 4096),
        sample("time_until_full_seconds", None),
        sample("unacknowledged_alerts", 0, kind="ransomware"),
    ]
    lines = list(exposition(samples))
    assert lines[:2] == [
        "# HELP timetravel_window_seconds Age of the volume's oldest point.",
        "# TYPE timetravel_window_seconds gauge",
    ]
    labels = f'volume="{label}",store="0-1"'
    assert [line for line in lines if not line.startswith("#")] == [
        f"timetravel_space_total_bytes{{{labels}}} 1152921504606851072",
        f"timetravel_time_until_full_seconds{{{labels}}} +Inf",
        f'timetravel_unacknowledged_alerts{{{labels},kind="ransomware"}} 0',
    ]


def test_the_progress_bar_is_redrawn_in_one_line_and_wiped(monkeypatch):
    screen = io.StringIO()
    screen.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setenv("COLUMNS", "50")
    with Progress("Exporting", 4 * GIB) as progress:
        # Longer than the pause between two drawings.
        time.sleep(0.15)
        progress.advance(GIB)
    _, first, second, wiped, end = screen.getvalue().split("\r")
    assert first == "Exporting [....................] 0% of 4 GiB"
    assert second.startswith("Exporting [#####...............] 25% of 4 GiB, ")
    assert (len(second), wiped, end) == (49, " " * 49, "")


def test_the_progress_bar_gives_share_rate_and_time_left(capsys):
    with Progress("Exporting", 4 * GIB) as progress:
        progress.advance(GIB)
    assert progress.line(8) == "Exporting [#####...............] 25% of 4 GiB, 128 MiB/s, 24s left"
    assert capsys.readouterr().err == "", "there is no terminal"


def volume(name, origin=None, **snapshots):
    entries = [{"snapshot": key, "seq": seq} for key, seq in snapshots.items()]
    return {"name": name, "origin": origin, "snapshots": entries}


def test_clones_hang_under_their_snapshot_or_their_origin():
    volumes = [
        volume("a", one=1, three=3),
        volume("b", {"volume": "a", "seq": 1}, five=5),
        volume("c", {"volume": "a", "seq": 2}),
        # Its origin is an earlier volume of that name.
        volume("d", {"volume": "a", "seq": 1, "deleted": True}),
    ]
    assert draw(volumes, space=False) == [
        "NAME                           SEQ  TIME",
        "a",
        "|- snap:one                    1",
        "|  `- b (clone)                1",
        "|     `- snap:five             5",
        "|- c (clone)                   2",
        "`- snap:three                  3",
        "d (clone of a deleted volume)  1",
    ]


def test_a_tree_can_be_deeper_than_pythons_stack():
    clones = [volume(f"v{n + 1}", {"volume": f"v{n}", "seq": n}) for n in range(1100)]
    lines = draw([volume("v0"), *clones], space=False)
    assert lines[-1].startswith("   " * 1099 + "`- v1100 (clone)")


@pytest.mark.parametrize(
    ("floor", "window", "written", "full", "expected"),
    [
        (1000, 5000, 9000, True, Forecast("full", None, 0)),
        (0, 5000, 0, False, Forecast("no_floor")),
        (1000, 5000, 0, False, Forecast("idle", 0)),
        (1000, 5000, 8000, False, Forecast("sustainable", 8)),
        (1000, 5000, 9000, False, Forecast("filling", 9, 100)),
        # A young store has written all of that in less time than the floor.
        (1000, 100, 3000, False, Forecast("filling", 30, 30)),
        # More is protected than the live data and the floor account for.
        (1000, 100, 2000, False, Forecast("uncertain", 20, 45)),
        (1000, 0.001, 60, False, Forecast("sustainable", 1)),
    ],
)
def test_forecast(floor, window, written, full, expected):
    stats = {
        "full": full,
        "policy": {"min_retention_sec": floor},
        "space": {"total_bytes": 10_000, "protected_bytes": 9100, "live_bytes": 6100},
        "writes": {"within_floor_bytes": written},
    }
    assert forecast(stats, window, pinnable_bytes=2000) == expected


@pytest.mark.parametrize(
    "line", ["-s x --json export v i -a -10M", "export -a 10m v i --json -s x"]
)
def test_common_options_go_on_either_side_of_the_command(line):
    args = cli.make_parser().parse_args(line.split())
    assert (args.socket, args.json, args.at) == ("x", True, "-10m")


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        (["export", "v", "i", "--since", "03/04/2026"], "--since: '03/04/2026' is ambiguous"),
        (["export", "v", "i", "--since", "now", "--update"], "not allowed with"),
        (["status", "v", "\x1b[2J"], r"unrecognized arguments: \x1b[2J"),
        (["stauts"], "'stauts' is not a command. Did you mean status?"),
        (["\x1b[2J"], r"'\x1b[2J' is not a command. --help lists them."),
    ],
)
def test_bad_arguments_are_explained(words, reason, capsys):
    with pytest.raises(SystemExit) as end:
        cli.make_parser().parse_args(words)
    assert end.value.code == 2
    assert reason in capsys.readouterr().err
