# SPDX-License-Identifier: BSD-3-Clause
"""What the commands send and print, with a client that plays back replies."""

import argparse
import json
import shlex

import pytest

from spdk_timetravel import spdk_rpc_plugin_initialize
from spdk_timetravel.commands import COMMANDS


class Client:
    def __init__(self, *replies):
        self.replies = list(replies)
        self.timeout = 60.0
        self.requests = []
        self.timeouts = []

    def call(self, method, params):
        self.requests.append((method, params))
        self.timeouts.append(self.timeout)
        return self.replies.pop(0)


def run(line, *replies, timeout=None):
    parser = argparse.ArgumentParser()
    spdk_rpc_plugin_initialize(parser.add_subparsers())
    client = Client(*replies)
    args = parser.parse_args(shlex.split(line), argparse.Namespace(client=client, timeout=timeout))
    args.func(args)
    return client


def page(*numbers, cursor=None):
    reply = {"entries": [{"seq": number} for number in numbers]}
    return reply if cursor is None else {**reply, "next_cursor": cursor}


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command.method)
def test_the_example_in_each_help_works(command, capsys):
    with pytest.raises(SystemExit) as end:
        run(f"{command.method} --help")
    assert end.value.code == 0
    example = capsys.readouterr().out.splitlines()[-1].removeprefix("  rpc.py ")

    [(method, params)] = run(example, page()).requests
    assert method == command.method
    assert {param.name for param in command.params if param.required} <= set(params)


@pytest.mark.parametrize(
    ("line", "params"),
    [
        ("bdev_tt_create tt0 -b base", {"base_bdev_name": "base"}),
        (
            "bdev_tt_create -b base tt0 --size-mib 1.5TiB --page-size 64k --force",
            {"base_bdev_name": "base", "size_mib": 1572864, "page_size": 65536, "force": True},
        ),
        (
            "bdev_tt_set_policy tt0 --min-retention-sec 0 --no-history",
            {"min_retention_sec": 0, "history": False},
        ),
        (
            "bdev_tt_set_policy tt0 --history --max-retention-sec 3d",
            {"max_retention_sec": 259200, "history": True},
        ),
        ("tt_read --at -10m tt0 -l 0 -c 8", {"lba": 0, "count": 8, "at": "-10m"}),
        ("tt_rollback_all tt0 --to=-3D --dry-run", {"to": "-3d", "dry_run": True}),
        (
            "tt_range_move -r 0:0x10:8,8:32:1 tt0 --ranges 64:128:2",
            {
                "ranges": [
                    {"src_lba": 0, "dst_lba": 16, "count": 8},
                    {"src_lba": 8, "dst_lba": 32, "count": 1},
                    {"src_lba": 64, "dst_lba": 128, "count": 2},
                ]
            },
        ),
        (
            "tt_range_merge tt0 -s 8,16 -d 0 -c 8 --base -1h --conflict Newest",
            {"sources": [8, 16], "dst_lba": 0, "count": 8, "base": "-1h", "conflict": "newest"},
        ),
        (
            "tt_range_set_attr tt0 -l 0 -c 8 --no-persistent",
            {"lba": 0, "count": 8, "persistent": False},
        ),
        ("tt_snapshot_create tt0 Monday --at -3d", {"snapshot": "Monday", "at": "-3d"}),
    ],
)
def test_only_what_was_given_is_sent(line, params):
    assert run(line, True).requests == [(line.split()[0], {"name": "tt0", **params})]


def test_a_refused_value_names_the_option_and_the_reason(capsys):
    with pytest.raises(SystemExit) as end:
        run("tt_rollback_all tt0 --to 03/04/2026")
    assert end.value.code == 2
    assert "--to: '03/04/2026' is ambiguous" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("reply", "output"),
    [("tt0", "tt0\n"), (["a", "b c"], "a 'b c'\n"), (True, ""), ({"a": 1}, '{\n  "a": 1\n}\n')],
)
def test_results_are_printed_as_spdk_prints_them(reply, output, capsys):
    run("bdev_tt_get_stats tt0", reply)
    assert capsys.readouterr().out == output


def test_cursors_are_followed_even_through_an_empty_page(capsys):
    replies = page(1, 2, cursor="a"), page(cursor="b"), page(3)
    client = run("tt_time_query tt0 --since -1h", *replies)

    assert json.loads(capsys.readouterr().out) == page(1, 2, 3)
    assert [params.get("cursor") for _, params in client.requests] == [None, "a", "b"]
    assert all(params["since"] == "-1h" for _, params in client.requests)


def test_the_other_members_of_a_list_reply_are_printed_too(capsys):
    rest = {"origin": {"volume": "tt0", "seq": 1}, "clones": []}
    run("tt_snapshot_list tt1", page(1, cursor="a") | rest, page(2) | rest)
    assert json.loads(capsys.readouterr().out) == page(1, 2) | rest


@pytest.mark.parametrize(
    ("ranges", "reason"),
    [
        ("0:8", "'0:8' is not SRC_LBA:DST_LBA:COUNT"),
        ("0:8:1,", "'' is not SRC_LBA:DST_LBA:COUNT"),
        ("0:8:0", "0 is too few"),
        ("0:x:1", "'x' is not a whole number"),
    ],
)
def test_a_malformed_range_is_named(ranges, reason, capsys):
    with pytest.raises(SystemExit):
        run(f"tt_range_clone tt0 --ranges {ranges}")
    assert f"--ranges: {reason}" in capsys.readouterr().err


def test_an_empty_list_is_valid_json(capsys):
    run("tt_time_query_all tt0", page())
    assert json.loads(capsys.readouterr().out) == page()


def test_limit_counts_over_pages_and_leaves_a_cursor(capsys):
    replies = page(1, 2, cursor="b"), page(3, cursor="c")
    client = run("tt_time_query_all tt0 --limit 3 --cursor a", *replies)

    assert json.loads(capsys.readouterr().out) == page(1, 2, 3, cursor="c")
    assert [(p["cursor"], p["limit"]) for _, p in client.requests] == [("a", 3), ("b", 1)]


def test_a_large_limit_is_not_passed_to_the_target():
    [(_, params)] = run("tt_time_query_all tt0 --limit 50000", page(1)).requests
    assert params["limit"] <= 10000


@pytest.mark.parametrize("line", ["tt_rollback_all tt0 --to -1m", "bdev_tt_load -b base"])
def test_slow_calls_outlast_the_default_timeout_but_not_the_users(line):
    client = run(line, True)
    assert client.timeouts[0] >= 86400
    assert client.timeout == 60

    assert run(line, True, timeout=60.0).timeouts == [60]
