# SPDX-License-Identifier: BSD-3-Clause
"""scripts/rpc.py, through SPDK's own rpc.py. With --dry-run it prints a request and sends none."""

import json
import os
import subprocess
import sys
from pathlib import Path

SCRIPT = Path(__file__).resolve().parents[2] / "scripts/rpc.py"


def dry_run(folder, *words, **env):
    env = {**os.environ, "PYTHONPATH": "", **env}
    command = [sys.executable, SCRIPT, "--dry-run", *words]
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, check=False)


def params(result):
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout.removeprefix("Request:"))["params"]


def test_an_age_with_a_dash_works_from_any_folder(tmp_path):
    result = dry_run(tmp_path, "tt_time_query", "tt0", "--since", "-10m")
    assert params(result) == {"name": "tt0", "since": "-10m", "limit": 1000}


def test_the_two_dry_run_options_are_apart(tmp_path):
    words = "tt_rollback_all", "tt0", "--to", "now"
    assert params(dry_run(tmp_path, *words)) == {"name": "tt0", "to": "now"}
    assert params(dry_run(tmp_path, *words, "--dry-run"))["dry_run"] is True


def test_setting_another_nvme_option_leaves_flushes_on(tmp_path):
    assert "enable_flush" not in params(dry_run(tmp_path, "bdev_nvme_set_options", "-t", "1"))
    assert params(dry_run(tmp_path, "bdev_nvme_set_options", "--enable-flush"))["enable_flush"]


def test_a_missing_spdk_is_explained(tmp_path):
    result = dry_run(tmp_path, "bdev_get_bdevs", SPDK_ROOT=str(tmp_path))
    assert result.returncode == 1
    assert "Run make" in result.stderr


def test_a_mistyped_command_gets_a_suggestion_and_no_list(tmp_path):
    result = dry_run(tmp_path, "tt_rolback_all", "tt0")
    assert result.returncode == 2
    assert "'tt_rolback_all' is not a command. Did you mean tt_rollback_all" in result.stderr
    assert len(result.stderr) < 200
