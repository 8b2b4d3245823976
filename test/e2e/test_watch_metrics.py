# SPDX-License-Identifier: BSD-3-Clause
"""/metrics has what timekits metrics prints, and all that the rules and the dashboard ask for."""

import json
import re

import pytest

from harness.bases import FileBase
from harness.lab import ROOT, Lab
from harness.promtool import promtool
from harness.siblings import add_volume
from harness.timekits import Timekits
from harness.volume import Volume
from harness.watcher import Watcher

SHIPPED = ROOT / "packaging/monitoring"


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    """What the watcher serves, and what timekits metrics prints."""
    with Lab(tmp_path_factory.mktemp("metrics")) as lab:
        volume = Volume(lab, FileBase(lab))
        add_volume(volume, 'a "quoted" \\ name', 1).call("bdev_tt_set_volume_policy", quota_mib=16)
        FileBase(lab, name="base1").attach(volume.target)
        volume.target.call("bdev_tt_create", name="other", base_bdev_name="base1", size_mib=1)
        volume.target.call("tt_demote", volumes=["other"])
        volume.target.call("tt_follower_set", volumes=["tt0"], follower="offsite")
        watcher = Watcher(lab, volume.target).start()
        watcher.wait_for_value("up", 1)
        return watcher.get()[1], Timekits(volume).text("metrics")


def samples(page):
    return dict(line.rsplit(" ", 1) for line in page.splitlines() if not line.startswith("#"))


def test_it_serves_valid_metrics_with_all_those_of_the_command(pages):
    served, printed = map(samples, pages)
    assert printed.keys() < served.keys()
    steady = [series for series in printed if re.search("quota|total_bytes|retention", series)]
    assert [served[series] for series in steady] == [printed[series] for series in steady]
    done = promtool("check", "metrics", stdin=pages[0])
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(
    "path",
    [
        SHIPPED / "prometheus-rules.yml",
        SHIPPED / "grafana-dashboard.json",
        ROOT / "docs/monitoring.md",
    ],
    ids=lambda path: path.name,
)
def test_every_metric_that_a_file_names_is_served(pages, path):
    named = set(re.findall(r"\btimetravel_\w+", path.read_text()))
    assert named
    assert named <= {series.partition("{")[0] for series in samples(pages[0])}
    for kind in re.findall(r'kind=\\?"(\w+)', path.read_text()):
        assert f'kind="{kind}"' in pages[0]


def test_each_query_of_the_dashboard_finds_something_in_what_is_served(pages, tmp_path):
    dashboard = json.loads((SHIPPED / "grafana-dashboard.json").read_text())
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    # As Grafana fills them in for All.
    for variable in dashboard["templating"]["list"][1:]:
        queries = [each.replace(f"${variable['name']}", variable["allValue"]) for each in queries]
    # Every value is 1, since some panels show only trouble. Prometheus adds the instance.
    series = [
        {"series": f'{name}{{instance="host",{labels or "}"}', "values": "1"}
        for name, _, labels in (each.partition("{") for each in samples(pages[0]))
    ]
    found = [{"labels": "{}", "value": 1}]
    checks = [{"expr": f"group({each})", "exp_samples": found} for each in queries]
    test = {"interval": "1m", "input_series": series, "promql_expr_test": checks}
    (tmp_path / "tests.yml").write_text(json.dumps({"tests": [test]}))
    done = promtool("test", "rules", tmp_path / "tests.yml")
    assert done.returncode == 0, done.stdout + done.stderr
