# SPDX-License-Identifier: BSD-3-Clause
"""From the installed package to a protected guest, and from an alert to a running one."""

import json
import os
import random
import subprocess
import tempfile
import time

from harness.disk_images import hashes
from harness.installation import make_command, run
from harness.lab import MIB
from harness.libvirt_daemon import AS_NOBODY, Libvirtd, file_disk
from harness.libvirt_guest import GuestSystem, in_guest, wait_for_agent
from harness.receivers import Webhook
from spdk_timetravel.target import Target

FOLDERS = "/home/ana", "/data/shop"
HASH_ALL = 'echo 3 >/proc/sys/vm/drop_caches; sha256sum "$1"/*'
ATTACK = """
    echo 3 >/proc/sys/vm/drop_caches
    for file in /home/ana/* /data/shop/*; do
        openssl enc -aes-128-ctr -K $(printf %032x 7) -iv $(printf %032x $RANDOM) -in $file >/tmp/c
        dd if=/tmp/c of=$file bs=1M conv=notrunc,fsync 2>/dev/null
    done
    echo Pay us. >/home/ana/README
    sync
"""


def write_documents(folder):
    """Enough for an alert, and not random before they are encrypted."""
    folder.mkdir(parents=True)
    words = random.Random(folder.name)
    for number in range(5):
        page = " ".join(words.choices(["invoice", "total", "due", "paid", "net"], k=4000))
        (folder / f"{number}.txt").write_text((page * 200)[: 2 * MIB + number])
    return hashes(folder)


def hashes_in(domain, folder):
    lines = in_guest(domain, HASH_ALL, folder).splitlines()
    return {path.rpartition("/")[2]: digest for digest, path in map(str.split, lines)}


def test_an_attacked_guest_is_recovered_with_one_command(lab, kernel):
    folder = lab.folder
    run(*make_command("deb", f"DEB_FOLDER={folder}"))
    run("dpkg-deb", "--extract", next(folder.glob("*.deb")), folder / "installed")
    programs = folder / "installed/usr/bin"

    system = GuestSystem(kernel, folder / "guest", "openssl")
    originals = [write_documents(system.root / "home/ana"), write_documents(system.data / "shop")]
    web, data = system.images()
    state = lab.cleanup.enter_context(tempfile.TemporaryDirectory())
    target = lab.cleanup.enter_context(
        Target(
            programs / "tt_tgt", folder / "tt_tgt.log", args=["--interrupt-mode", "--state", state]
        )
    )
    libvirtd = lab.cleanup.enter_context(Libvirtd(folder / "libvirtd.log"))
    domain = libvirtd.define("web-vm", file_disk(web) + file_disk(data, "vdb"))
    command = *AS_NOBODY, programs / "timekits", "-s", target.socket_path

    def timekits(*words):
        return run(*command, *words, LIBVIRT_DEFAULT_URI=libvirtd.uri)

    timekits("init", lab.image("store.img", 512))
    timekits("create", "web", "--from", web, "--keep", "24x1h,30x1d")
    timekits("create", "data", "--from", data)
    assert "web-vm boots from web." in timekits("vm", "attach", "web-vm", "web", "data")
    web.unlink()
    data.unlink()

    webhook = Webhook(lab)
    with (folder / "watch.log").open("w") as log:
        watcher = subprocess.Popen(
            [
                *command,
                "watch",
                "--notify",
                webhook.url,
                "--state",
                folder / "watch",
                "--listen",
                "0",
            ],
            cwd="/",
            env={"PATH": os.environ["PATH"]},
            stdout=log,
            stderr=log,
        )
    lab.cleanup.callback(watcher.wait)
    lab.cleanup.callback(watcher.kill)

    domain.start()
    wait_for_agent(domain)
    in_guest(domain, ATTACK)
    for path, before in zip(FOLDERS, originals, strict=True):
        assert set(hashes_in(domain, path).values()).isdisjoint(before.values())
    assert "web-vm" in webhook.wait_for("Ransomware")["message"]

    started = time.monotonic()
    outcome = json.loads(timekits("--json", "vm", "recover", "web-vm", "--yes"))
    running = time.monotonic() - started
    assert outcome["started"] and outcome["to"]["seq"] == outcome["alert"]["clean"]["seq"]
    changed = {each["path"] for volume in outcome["volumes"] for each in volume["changes"]}
    assert changed >= {"/home/ana/README", "/home/ana/0.txt", "/shop/4.txt"}
    wait_for_agent(domain)
    print(f"Started after {running:.1f} s, and booted after {time.monotonic() - started:.1f} s")
    assert [hashes_in(domain, path) for path in FOLDERS] == originals
    assert "It is application-consistent" in timekits("vm", "snapshot", "web-vm")

    domain.power_off()
    assert target.stop() == 0
