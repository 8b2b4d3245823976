# SPDX-License-Identifier: BSD-3-Clause
"""Each Prometheus rule fires when it should, and no sooner, by promtool's own evaluation."""

import json
import re

from harness.lab import ROOT
from harness.promtool import promtool

RULES = ROOT / "packaging/monitoring/prometheus-rules.yml"
HOST = 'job="timetravel",instance="host"'
STORE = f'{HOST},store="s"'
VOLUME = f'{STORE},volume="web"'
MAIL = f'{HOST},destination="mailto-1"'
FOLLOWER = f'{VOLUME},follower="offsite"'
LAG = f"timetravel_follower_lag_seconds{{{FOLLOWER}}}"
# Close to the limits, so that a rule that is too eager fires.
WELL_STORE = {
    "read_only": 0,
    "full": 0,
    "holds": 0,
    "time_until_full_seconds": 86400,
    "space_protected_bytes": 80,
    "space_total_bytes": 100,
    "index_fixed_bytes": 90,
    "index_limit_bytes": 100,
}
WELL_VOLUME = {"volume_at_quota": 0, "volume_protected_bytes": 80, "volume_quota_bytes": 100}


def of_store(**values):
    """Both volumes repeat them."""
    return {
        f'timetravel_{name}{{{STORE},volume="{volume}"}}': value
        for name, value in values.items()
        for volume in ("web", "db")
    }


def of_volume(**values):
    return {f"timetravel_{name}{{{VOLUME}}}": value for name, value in values.items()}


def alerts(kind, count):
    return {f'timetravel_unacknowledged_alerts{{{VOLUME},kind="{kind}"}}': count}


WELL = {
    f"up{{{HOST}}}": 1,
    f"timetravel_up{{{HOST}}}": 1,
    f"timetravel_broken{{{HOST}}}": 0,
    f"timetravel_watch_waiting_messages{{{MAIL}}}": 0,
    **of_store(**WELL_STORE),
    **of_volume(**WELL_VOLUME),
    **of_volume(replica_age_seconds=3600, replica_purge_requests=0),
    LAG: 300,
    f"timetravel_follower_max_lag_seconds{{{FOLLOWER}}}": 300,
    **alerts("ransomware", 0),
    **alerts("damage", 0),
    **alerts("clock_step", 1),
}
# The rule, what goes wrong, after how many minutes it fires, and its labels.
CASES = [
    ("Ransomware", alerts("ransomware", 1), 0, f'{VOLUME},kind="ransomware"'),
    ("Damage", alerts("damage", 1), 0, f'{VOLUME},kind="damage"'),
    ("TargetDown", {f"timetravel_up{{{HOST}}}": 0}, 1, HOST),
    ("WatcherDown", {f"up{{{HOST}}}": 0}, 2, HOST),
    ("WatcherDown", {f"up{{{HOST}}}": "stale"}, 2, 'job="timetravel"'),
    ("Broken", {f"timetravel_broken{{{HOST}}}": 2}, 1, HOST),
    ("StoreReadOnly", of_store(read_only=1), 0, STORE),
    ("StoreFull", of_store(full=1, time_until_full_seconds=0), 0, STORE),
    ("StoreFilling", of_store(space_protected_bytes=81), 5, STORE),
    ("StoreFullSoon", of_store(time_until_full_seconds=86399), 60, STORE),
    ("VolumeAtQuota", of_volume(volume_at_quota=1), 0, VOLUME),
    ("QuotaFilling", of_volume(volume_protected_bytes=81), 5, VOLUME),
    ("IndexMemoryLow", of_store(index_fixed_bytes=91), 15, STORE),
    ("HoldForgotten", of_store(holds=1), 1440, STORE),
    ("ReplicationLag", {LAG: 301}, 1, FOLLOWER),
    ("ReplicaStale", of_volume(replica_age_seconds=3601), 60, VOLUME),
    ("PurgeRequested", of_volume(replica_purge_requests=1), 10, VOLUME),
    ("MessagesUndelivered", {f"timetravel_watch_waiting_messages{{{MAIL}}}": 1}, 10, MAIL),
]


def scenario(rule, wrong, minutes, labels):
    """All is well in minute 0, and goes wrong in minute 1. No other rule may stir."""

    def later(value):
        return value if value == "stale" else f"{value}+0x{minutes}"

    def expect(minute, selector, *found):
        return {
            "expr": f"count without (alertstate, severity) ({selector})",
            "eval_time": f"{minute}m",
            "exp_samples": [{"labels": each, "value": 1} for each in found],
        }

    alert = f'{{alertname="Timetravel{rule}",{labels}}}'
    return {
        "name": rule,
        "interval": "1m",
        "input_series": [
            {"series": series, "values": f"{value} {later(wrong.get(series, value))}"}
            for series, value in WELL.items()
        ],
        "promql_expr_test": [
            expect(0, "ALERTS"),
            expect(minutes, 'ALERTS{alertstate="firing"}'),
            expect(minutes + 1, 'ALERTS{alertstate="firing"}', alert),
            expect(minutes + 1, 'ALERTS{alertstate="pending"}'),
        ],
    }


def test_each_rule_fires_alone_and_once_for_a_store(tmp_path):
    assert set(re.findall(r"alert: Timetravel(\w+)", RULES.read_text())) == {c[0] for c in CASES}
    tests = tmp_path / "tests.yml"
    scenarios = [scenario(*case) for case in CASES]
    tests.write_text(json.dumps({"rule_files": [str(RULES)], "tests": scenarios}))
    for words in ("check", "rules", "--lint-fatal", RULES), ("test", "rules", tests):
        done = promtool(*words)
        assert done.returncode == 0, done.stdout + done.stderr
