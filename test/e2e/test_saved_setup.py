# SPDX-License-Identifier: BSD-3-Clause
"""What timekits has set up comes back after a start, on the same host or on a standby."""

import json
import re
import shutil
from datetime import datetime, timedelta

import pytest

from harness import nbd
from harness.checks import bdev_names
from harness.lab import ROOT
from harness.other_host import start_apart
from harness.setup import Operator, connect
from spdk_timetravel.target import TargetError

OLD, NEW = b"o" * 512, b"n" * 512


def first_block(export):
    return nbd.run("nbdcopy", export["uri"], "-")[:512]


def with_two_stores(lab):
    operator = Operator(lab)
    paths = [operator.init("a.img"), operator.init("b.img")]
    exports = []
    for name, store in (("web", "store0"), ("db", "store1")):
        operator.text("create", name, "4M", "--store", store)
        exports.append(operator.expose(name))
        with connect(exports[-1]) as disk:
            disk.write(0, name.encode().ljust(512))
    return operator, paths, exports


def assert_served(export):
    with connect(export) as disk:
        assert disk.read(0, 1).strip() == export["volume"].encode()


@pytest.mark.parametrize("with_save_config", [False, True])
def test_every_kind_of_export_comes_back_after_a_kill(lab, with_save_config):
    operator = Operator(lab)
    operator.init()
    for name in ("web", "db", "gone"):
        operator.text("create", name, "4M")
    export = operator.expose("web")
    with connect(export) as disk:
        disk.write(0, OLD)
        past = operator.expose("web", "--at", "now", "--nbd")
        disk.write(0, NEW)
    operator.expose("db", "--vhost")
    operator.expose("gone", "--nbd")
    operator.text("unexpose", "gone")
    words = ROOT / "scripts/rpc.py", "-s", operator.target.socket_path, "save_config"
    (config := lab.folder / "target.json").write_bytes(nbd.run(*words))

    lab.kill(operator.target)
    operator.boot(*["--json", str(config)] * with_save_config)
    assert operator.exposed() == {"web": ["nbd", "nvme"], "db": ["vhost"], "gone": []}
    with connect(export) as disk:
        assert disk.read(0, 1) == NEW
    assert first_block(past) == OLD
    operator.text("unexpose", "web", "--at", f"seq:{past['seq']}")
    assert bdev_names(operator.target) == {"store0", "store0.base", "web", "db", "gone"}


def test_what_is_broken_is_named_and_the_rest_is_served(lab):
    operator, paths, (web, db) = with_two_stores(lab)
    operator.target.stop()
    away = paths[0].rename(lab.folder / "away")
    file = operator.state / "setup.json"
    setup = json.loads(file.read_text())
    file.write_text(json.dumps(setup | {"exports": [{"kind": "smb"}, *setup["exports"]]}))

    operator.boot()
    broken = operator.listing(1)["broken"]
    assert "No such file" in broken.pop(f"the store store0 on {paths[0]}")
    assert "no store that is open" in broken.pop("the nvme export of web")
    assert ["smb" in what for what in broken] == [True]
    assert "store0" in operator.target.log()
    assert_served(db)
    assert "is in use" in operator.error("create", "web", "4M")

    operator.expose("db", "--at", "now", "--nbd")
    setup = json.loads(file.read_text())
    assert setup["exports"].pop() == {"kind": "smb"}
    file.write_text(json.dumps(setup))
    away.rename(paths[0])
    assert operator.text("resume") == "Serving 2 stores and 3 exports.\n"
    assert_served(web)

    operator.target.call("bdev_tt_unload", name="web")
    assert len(operator.listing(1)["broken"]) == 2
    operator.text("destroy", "store0", "--forget")
    operator.text("unexpose", "web")
    assert operator.exposed() == {"db": ["nbd", "nvme"]}


def test_disks_that_have_changed_names_still_serve_their_own_volumes(lab):
    operator, paths, exports = with_two_stores(lab)
    operator.target.stop()
    spare = paths[0].rename(lab.folder / "spare")
    paths[1].rename(paths[0])
    spare.rename(paths[1])
    operator.boot()
    assert operator.listing()["broken"] == {}
    for export in exports:
        assert_served(export)


def test_a_later_volume_of_the_same_name_is_not_served_to_the_old_hosts(lab):
    operator = Operator(lab)
    operator.init()
    operator.text("create", "web", "4M")
    operator.expose("web", "--nbd")
    operator.target.call("bdev_tt_delete", name="web", destroy=True)
    operator.target.call("bdev_tt_add_volume", name="web", store="store0", size_mib=4)
    operator.crash_and_boot()
    assert operator.exposed(1) == {"web": []}
    assert "an earlier volume" in operator.error("expose", "web", "--nbd")
    operator.text("unexpose", "web")
    operator.expose("web", "--nbd")
    assert operator.exposed() == {"web": ["nbd"]}


def test_a_damaged_file_is_reported_and_left_as_it_is(lab):
    operator = Operator(lab)
    operator.target.stop()
    (file := operator.state / "setup.json").write_text('{"stores": [')
    operator.boot()
    for words in ("list",), ("init", lab.image("store.img", 256)):
        assert f"cannot read {file}" in operator.error(*words)
    assert file.read_text() == '{"stores": ['


def test_a_folder_that_is_shared_is_refused(lab):
    operator = Operator(lab)
    with pytest.raises(TargetError, match="another target has it"):
        lab.start(args=["--state", str(operator.state)])
    operator.target.stop()
    operator.state.chmod(0o777)
    with pytest.raises(TargetError, match="anybody can write"):
        operator.boot()


def test_a_standby_takes_all_the_stores_over_together_and_gives_them_back(lab):
    first, _, exports = with_two_stores(lab)

    def launch(args):
        return start_apart(lab, ["--uts"], "hostname standby", [*args, "--interrupt-mode"])

    second = Operator(lab, launch)
    second.text("standby")
    shutil.copy(first.state / "setup.json", second.state)
    second.crash_and_boot()
    assert second.listing()["standby"]
    assert "is a standby" in second.error("resume")
    assert "heartbeat is still advancing" in second.error("takeover")
    assert bdev_names(second.target) == set()
    [subsystem] = first.target.call("nvmf_get_subsystems", nqn=exports[0]["nqn"])

    lab.kill(first.target)
    address, logged = second.free_address(), len(second.target.log())
    assert second.json("takeover", "--listen", address)["exports"] == 2
    log = second.target.log()[logged:]
    starts = [datetime.fromisoformat(t) for t in re.findall(r"\[(.*?)\].* is watched", log)]
    # One after the other, they would be a whole watch apart.
    assert len(starts) == 2 and starts[1] - starts[0] < timedelta(seconds=10)
    [taken] = second.target.call("nvmf_get_subsystems", nqn=exports[0]["nqn"])
    assert taken["min_cntlid"] > subsystem["max_cntlid"]
    second.crash_and_boot()
    assert second.listing()["broken"] == {}
    for export in exports:
        assert_served(export | {"addresses": [address]})

    first.boot()
    assert "left open by host" in first.error("list")
    second.text("standby")
    assert bdev_names(second.target) == set()
    first.text("resume")
    for export in exports:
        assert_served(export)
