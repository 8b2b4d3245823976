# SPDX-License-Identifier: BSD-3-Clause
"""timekits replay, from a trace to its table, JSON and plot, and the benchmark built on it."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from bench import guarding, policies, traces
from harness.lab import MIB, ROOT
from spdk_timetravel.timekits import cli
from spdk_timetravel.timekits.display import size

WRITES = 64
WRITE_SIZE = 128 * 1024
PNG = b"\x89PNG"


@pytest.fixture
def trace(tmp_path):
    """A write a second, far apart on a huge disk, and one read."""
    path = tmp_path / "traces" / "vm.csv"
    path.parent.mkdir()
    writes = [f"1,W,{i << 34},{WRITE_SIZE},{i * 10**6}\n" for i in range(WRITES)]
    path.write_text("".join(writes) + f"1,R,0,4096,{WRITES * 10**6}\n")
    return path


@pytest.fixture
def replay(capsys, trace):
    def replay(*arguments, code=0):
        try:
            assert cli.main(["replay", str(trace), *map(str, arguments)]) == code
        except SystemExit as refusal:
            assert refusal.code == code
        return capsys.readouterr()

    return replay


def test_a_looped_trace_is_compared_with_history_off(replay, tmp_path):
    arguments = ["--until-written=0.5", "--use=80%", "--policy=delta=off", "--json"]
    report = json.loads(replay(*arguments, "--plot", tmp_path / "plot.png").out)
    assert (report["format"], report["requests"], report["writes"]) == ("alibaba", 65, WRITES)
    assert (report["footprint_bytes"], report["base_bytes"]) == (8 * MIB, 256 * MIB)
    assert report["volume_bytes"] == pytest.approx(0.8 * report["usable_bytes"], abs=4096)
    assert report["loops"] == 16

    on, off = report["runs"]["history"], report["runs"]["no_history"]
    assert (on["policy"]["history"], off["policy"]["history"]) == (True, False)
    assert (on["policy"]["min_retention_sec"], on["policy"]["wear_leveling"]) == (0, True)
    assert on["host_bytes"] == off["host_bytes"] == 128 * MIB
    assert on["window"]["steady"]["mean_sec"] > 50 * off["window"]["steady"]["mean_sec"]
    assert on["outlook"]["space_bytes_per_day"] == pytest.approx(86400 * WRITE_SIZE, rel=0.05)
    assert (tmp_path / "plot.png").read_bytes().startswith(PNG)


def test_the_table_says_when_nothing_expired_and_bad_lines_are_named(replay, trace):
    trace.write_text(trace.read_text() + "1,\x1b[2J,0,512,0\n")
    output = replay("--loops=2", "--without-delta", "--use=10")
    assert "HISTORY OFF" in output.out and "NO DELTAS" in output.out
    assert "over 2min 9s" in output.out
    assert "Nothing expired. At this rate the window would reach about" in output.out
    assert r"line 66: operation '\x1b[2J'" in output.err


def test_the_table_says_when_the_guard_crowds_the_window(replay, trace):
    short = ["--until-written=0.5", "--use=80%", "--policy=delta=off"]
    requests = (
        f"1,{kind},{i << 34},{WRITE_SIZE},{i * 10**6 + delay}\n"
        for i in range(WRITES)
        for kind, delay in (("R", 0), ("W", 10**5))
    )
    trace.write_text("".join(requests))
    assert "The guard keeps" in replay(*short).out
    assert "The guard keeps" not in replay(*short, "--policy=guard_retention_sec=0").out


def test_the_sanitizer_has_rows_only_when_it_is_on(replay, tmp_path):
    short = ["--loops=1", "--use=5%"]
    assert "UTI" in replay(*short, "--policy=sanitize=polling").out
    assert "UTI" not in replay(*short, "--samples", tmp_path / "samples.csv").out
    assert (tmp_path / "samples.csv").read_text().startswith("cleaned,leveled,")


def test_a_trace_of_reads_is_played_once(replay, trace):
    trace.write_text("1,R,0,4096,0\n")
    output = replay("--use=1%").out
    assert "once" in output and "The trace has no writes" in output


def test_times_in_seconds_are_refused_until_their_unit_is_given(replay, trace):
    rows = [f"1,{5633898 + i // 16},2a,512,{i}\n" for i in range(176)]
    trace.write_text("version,time,op,size,lbn\n" + "".join(rows))
    short = ["--loops=1", "--use=1%", "--json"]
    error = replay(*short, code=1).err
    assert "17,600,000 a second" in error and "--time-unit: s makes it 17.6 a second" in error
    report = json.loads(replay(*short, "--time-unit=Seconds").out)
    assert (report["requests"], report["duration_sec"], report["time_unit"]) == (176, 10, "s")
    trace.write_text(rows[0] + rows[-1])
    assert "give --time-unit" in replay(*short).err


def test_refused_writes_are_reported(replay):
    floor = "--policy=min_retention_sec=3d"
    output = replay(floor, "--use=90%", "--delta-ratio=1", "--loops=4", "--json")
    runs = json.loads(output.out)["runs"]
    refused = runs["history"]["refused"]
    assert runs["history"]["host_bytes"] == (4 * WRITES - refused["writes"]) * WRITE_SIZE
    assert f"was full, and refused {refused['writes']} writes" in output.err
    assert (refused["out_of"], runs["no_history"]["refused"]) == ("space", None)


def test_a_day_of_history_has_the_cost_of_its_index_and_not_of_the_cache(replay):
    arguments = ["--loops=8", "--use=10%", "--policy=delta=off"]
    run = json.loads(replay(*arguments, "--json").out)["runs"]["history"]
    day = run["outlook"]
    versions = day["space_bytes_per_day"] / 4096
    assert 4 < day["index_bytes_per_day"] / versions < 54, "a row takes some bytes"
    assert 0 < day["memory_bytes_per_day"] < day["index_bytes_per_day"] / 4
    assert run["memory_fixed_bytes"] < run["memory_bytes"] <= run["memory_limit_bytes"]
    table = replay(*arguments).out
    assert f"{size(day['index_bytes_per_day'])} more for its index" in table
    assert re.search(f"Index on the base +{size(run['index_bytes'])}", table)


def test_the_smallest_cache_refuses_nothing_and_shortens_no_window(replay):
    def run(mib):
        output = replay("--loops=8", f"--policy=max_memory_mib={mib}", "--json")
        assert output.err == ""
        return json.loads(output.out)["runs"]["history"]

    small, large = run(1), run(1024)
    assert small["refused"] is None
    assert small["versions"] > 0.99 * large["versions"]
    assert small["outlook"]["projected_window_sec"] == pytest.approx(
        large["outlook"]["projected_window_sec"], rel=0.05
    )


def test_the_base_is_sized_to_hold_the_trace(replay):
    report = json.loads(replay("--use=2%", "--loops=1", "--json").out)
    assert 8 * MIB <= report["volume_bytes"] < 10 * MIB
    error = replay("--use=2%", "--base=256MiB", code=1).err
    assert f"Give --base {report['base_bytes'] // MIB}MiB or more" in error


@pytest.mark.parametrize(
    ("argument", "code", "reason"),
    [
        ("--use=120%", 2, "not a share from 1% to 100%"),
        ("--base=1MiB", 2, "256MiB or more"),
        ("--policy=delta", 2, "not FIELD=VALUE"),
        ("--policy=colour=red", 1, "'colour' is not a policy field"),
        ("--policy=gc_overhead_pct=0", 1, "gc_overhead_pct 0 is not between"),
        ("--page-size=5000", 1, "page_size 5000 is not one of"),
        ("--base=15TiB", 1, "of RAM"),
        ("--format=msr", 1, "line 1: it has 5 fields"),
        ("--time-unit=days", 2, "not one of s, ms, us, 100ns, ns"),
        ("--samples=no/such.csv", 1, "there is no folder no"),
        ("--plot=plot.doc", 1, "does not end in one of .png"),
    ],
)
def test_bad_options_are_refused_with_the_cause(replay, argument, code, reason):
    assert reason in replay(argument, code=code).err


def test_what_is_missing_is_named(replay, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    assert "python3-matplotlib" in replay("--plot", tmp_path / "plot.png", code=1).err
    monkeypatch.setenv("TT_BUILD", str(tmp_path))
    assert f"no tt_sim in {tmp_path}/bin" in replay(code=1).err


def test_an_interrupt_leaves_no_process_and_no_file(trace, tmp_path):
    command = [sys.executable, ROOT / "scripts/timekits", "replay", trace, "--loops=99999"]
    with subprocess.Popen(command, env=os.environ | {"TMPDIR": str(tmp_path)}) as process:
        children, runs = Path(f"/proc/{process.pid}/task/{process.pid}/children"), []
        while process.poll() is None and not runs:
            time.sleep(0.05)
            runs = children.read_text().split() if any(tmp_path.glob("timekits-*")) else []
        process.terminate()
        assert process.wait(timeout=30) == 128 + signal.SIGTERM
    assert not any(Path("/proc", pid).exists() for pid in runs)
    assert not any(tmp_path.glob("timekits-*"))


def test_the_benchmark_has_a_row_for_each_trace_and_use(trace, tmp_path, capsys):
    (trace.parent / "README").write_text("These are traces.")
    table = traces.measure(trace.parent, tmp_path, bases_written=0.01)
    assert "| vm | 50% | 256 MiB | over 1min 4s |" in table and "| vm | 80% |" in table
    assert "README: it is no trace" in capsys.readouterr().err
    assert (tmp_path / "traces.png").read_bytes().startswith(PNG)


def test_the_policies_are_compared_on_each_trace(trace, tmp_path):
    tables = policies.measure(trace.parent, tmp_path, base=512 * MIB, requests=1)
    assert tables.count("| vm |") == 2
    (report,) = json.loads((tmp_path / "policies.json").read_text())
    used = [run["policy"]["sanitize"] for run in report["runs"].values()]
    assert used == [*policies.POLICIES, "immediate"]


def test_the_guards_runs_spread_the_loops_over_the_days(tmp_path):
    (tmp_path / "traces").mkdir()
    requests = [f"1,{op},0,{64 * MIB},{i * 10**7}\n" for i, op in enumerate("RW")]
    (tmp_path / "traces" / "vm.csv").write_text("".join(requests))
    assert "| vm |" in guarding.measure(tmp_path / "traces", tmp_path, bases_written=0.5, days=0.1)
    (report,) = json.loads((tmp_path / "guarding.json").read_text())
    for days, run in report["runs"].items():
        assert run["policy"]["guard_retention_sec"] == int(days) * 86400
        assert run["simulated_sec"] == pytest.approx(8640, rel=0.01)


def test_rpi_weighs_uti_so_that_immediate_and_periodic_score_alike():
    figures = {policies.EACH_UPDATE: (3, 0), "periodic": (2, 100), "polling": (2.1, 10)}
    runs = {
        name: {
            "latency": {"mean_ms": latency},
            "sanitizer": {"mean_uti_sec": uti},
            "mean_kept_sec": 0,
        }
        for name, (latency, uti) in figures.items()
    }
    result = policies.Result("vm", {"runs": runs})
    assert list(map(result.rpi, figures)) == pytest.approx([3, 3, 2.2])
    runs["periodic"]["latency"]["mean_ms"] = 4
    assert result.rpi("polling") is None
