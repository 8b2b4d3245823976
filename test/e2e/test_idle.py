# SPDX-License-Identifier: BSD-3-Clause
"""In interrupt mode, a store is polled without pause only while it has work."""

from harness.bases import FileBase
from harness.checks import wait_until
from harness.lab import Lab
from harness.volume import Volume


def spinners(volume: Volume) -> set[str]:
    threads = volume.target.call("thread_get_pollers")["threads"]
    names = {poller["name"] for thread in threads for poller in thread["active_pollers"]}
    return names & {"poll_owner", "poll_device"}


def test_an_idle_store_stops_spinning_and_still_does_what_comes_due(lab: Lab) -> None:
    volume = Volume(lab, FileBase(lab), min_retention_sec=0, max_retention_sec=2)
    first = volume.overwrite()
    volume.overwrite()
    wait_until(lambda: not spinners(volume), "the store to rest")
    volume.wait_for_expiry(first)
    volume.check(volume.overwrite())
    wait_until(lambda: not spinners(volume), "the store to rest again")


def test_a_target_that_polls_never_stops(lab: Lab) -> None:
    lab.polls = True
    volume = Volume(lab, FileBase(lab))
    volume.wait_for_quiet()
    assert spinners(volume) == {"poll_owner"}


def test_the_dynamic_scheduler_lets_a_reactor_sleep(lab: Lab) -> None:
    volume = Volume(lab, FileBase(lab), reactors=2)
    first = volume.overwrite()
    volume.target.call("framework_set_scheduler", name="dynamic", period=100_000)
    wait_until(
        lambda: volume.target.call("framework_get_reactors")["reactors"][1]["in_interrupt"],
        "the second reactor to sleep",
    )
    volume.check(first, volume.overwrite())
