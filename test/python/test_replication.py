# SPDX-License-Identifier: BSD-3-Clause
"""Hostile frames and answers, destinations' URLs, the cap on bandwidth, and the unit."""

import io
import re
import sys

import pytest
import zstandard

from harness.lab import ROOT
from spdk_timetravel.timekits import cli
from spdk_timetravel.timekits.errors import Failure, Refusal, Unreachable
from spdk_timetravel.timekits.groups import Subject
from spdk_timetravel.timekits.replication import chunks, header, pace, peer
from spdk_timetravel.timekits.replication.destination import follower_name, open_destination


def chunk(items):
    return chunks.HEAD.pack(chunks.MAGIC, 0, 1, 0, 7, 0, len(items), 0) + items


def destination(*words):
    args = cli.make_parser().parse_args(["replicate", "web", *words])
    return open_destination(None, Subject(("web",), None, False), args)


def test_a_frame_is_read_to_its_end_and_no_further():
    plain = chunk(bytes(range(256)) * 9)
    frame = chunks.compressor()(plain)
    source = io.BytesIO(frame + b"next")
    assert chunks.Input(source.read).chunk() == plain
    assert source.read() == b"next"
    for size in range(len(frame)):
        with pytest.raises(Refusal, match=f"cut after {size} bytes"):
            chunks.Input(io.BytesIO(frame[:size]).read).chunk()


def test_a_frame_cannot_take_much_memory_or_go_on_for_ever():
    bomb = bytes(64 << 20)
    unsized = zstandard.ZstdCompressor(write_content_size=False).compress(bomb)
    lying = unsized[:4] + b"\x40" + unsized[5:6] + b"\0\1" + unsized[6:]
    endless = lying[:8] + bytes(3 << 20)
    for frame in (zstandard.compress(bomb), unsized, lying, endless):
        with pytest.raises(Refusal, match="damaged"):
            chunks.Input(io.BytesIO(frame).read).chunk()


@pytest.mark.parametrize("items", [b"", b"\1" + bytes(30), b"\1" + b"\xff" * 400])
def test_a_wrong_header_is_refused(items):
    with pytest.raises(Refusal, match="wrong header"):
        header.parse(chunk(items))


@pytest.mark.parametrize(
    "url",
    [
        *("ssh://-oProxyCommand=x", "ssh://-l@host", "ssh://a b", "ssh://$(x)", "ssh://host:0"),
        *("ssh://me:secret@host", "ssh://host/a;b", "ssh://host/--token", "ssh://", "unix:"),
    ],
)
def test_a_url_cannot_smuggle_options_or_show_a_password(url):
    with pytest.raises(Failure) as failure:
        destination(url)
    assert "secret" not in str(failure.value)


def test_the_remote_command_has_its_words_quoted(monkeypatch):
    monkeypatch.setattr(peer, "Peer", lambda place, command, **_: (place, command))
    place, command = destination("ssh://me@[::1]:2222/copy", "--store", "a; b")
    assert place == "ssh://me@[::1]:2222/copy"
    assert command[-7:] == [
        *("-l", "me", "-p", "2222", "--", "::1"),
        "timekits receive copy '--store=a; b' --fail-back",
    ]


@pytest.mark.parametrize(
    ("script", "kind", "cause"),
    [
        ("print('Welcome!')", Failure, "logging in prints nothing"),
        ("print('[' * 60000)", Failure, "not what timekits receive says"),
        ("exit(127)", Failure, "cannot run timekits receive"),
        ("exit(255)", Unreachable, "exit code 255"),
    ],
)
def test_a_destination_that_is_no_receiver_is_named(script, kind, cause):
    other = peer.Peer("other", [sys.executable, "-c", script])
    with pytest.raises(Failure, match=cause) as failure:
        other.token()
    other.close()
    assert failure.type is kind


def test_long_places_get_different_names_that_fit():
    names = {follower_name("é" * 60 + end) for end in "ab"}
    assert len(names) == 2
    assert all(len(name.encode()) <= 63 for name in names)


def test_the_limit_holds_and_idleness_earns_no_burst(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(pace.time, "monotonic", lambda: now[0])
    monkeypatch.setattr(pace, "sleep", lambda seconds: now.insert(0, now[0] + seconds))
    limit = cli.make_parser().parse_args(["send", "web", "--limit", "10K/s"]).limit
    for start in (0.0, 100.0):
        now[0], sink = start, io.BytesIO()
        limit.write(sink.write, bytes(50 << 10))
        assert sink.getvalue() == bytes(50 << 10)
        assert now[0] - start == pytest.approx(4.9)


def test_the_unit_and_its_example_give_words_that_the_command_takes():
    unit = (ROOT / "packaging/bdev-timetravel-replicate@.service.in").read_text()
    settings = dict(re.findall(r"(?m)^(\w+)=(.*)", (ROOT / "packaging/replicate.conf").read_text()))
    line = re.search(r"(?m)^ExecStart=\S+ (.*)", unit)[1]
    words = re.sub(r"\$\{?(\w+)\}?", lambda name: settings[name[1]], line).split()
    args = cli.make_parser().parse_args(words)
    assert (args.volume, args.destination, args.max_lag) == ("web", settings["DESTINATION"], 300)
