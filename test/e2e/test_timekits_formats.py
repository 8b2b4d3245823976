# SPDX-License-Identifier: BSD-3-Clause
"""timekits import and export in other formats than raw, and through pipes."""

import gzip
import json
import os
import pty
import re
import signal
import socket
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.bases import FileBase
from harness.checks import assert_same, wait_until
from harness.lab import MIB
from harness.nbd import run
from harness.timekits import Timekits
from harness.volume import Volume

DRIVERS = {"qcow2": "qcow2", "vmdk": "vmdk", "vhd": "vpc", "vhdx": "vhdx", "vdi": "vdi"}
# As other programs write them: the format, and qemu-img's options.
VARIETIES = [
    ("qcow2", ["-c"]),
    ("qcow2", ["-o", "compat=0.10,cluster_size=512"]),
    ("vmdk", ["-o", "subformat=streamOptimized"]),
    ("vhd", ["-o", "subformat=fixed,force_size=on"]),
]


class Bench(Timekits):
    """A volume of 6 MiB, which is more than one chunk of a pipe, and a disk to put on it."""

    def __init__(self, lab, **options):
        super().__init__(Volume(lab, FileBase(lab), size_mib=6, **options))
        self.folder = lab.folder
        noise = self.volume.random.randbytes
        self.disk = noise(MIB) + bytes(2 * MIB) + b"text" * (MIB // 2) + noise(512)
        self.raw = self.folder / "disk.raw"
        self.raw.write_bytes(self.disk)

    def convert(self, name, kind, *options):
        run("qemu-img", "convert", "-O", DRIVERS[kind], *options, self.raw, self.folder / name)
        return self.folder / name

    def piped(self, data, *words, code=0):
        reader, writer = os.pipe()
        process = self.start(*words, stdin=reader)
        os.close(reader)
        with ThreadPoolExecutor() as pool:
            pool.submit(_write_and_close, writer, data)
            return "".join(self.finish(process, code))

    def output(self, *words):
        reader, writer = os.pipe()
        process = self.start(*words, stdout=writer)
        os.close(writer)
        with open(reader, "rb") as pipe:
            data = pipe.read()
        assert "Exported seq:" in self.finish(process, 0)[1]
        return data

    def assert_holds(self, data, what):
        assert_same(self.volume.read_all_at("now"), data.ljust(6 * MIB, b"\0"), what)

    def wipe(self):
        self.volume.call("tt_rollback_all", to="seq:0")


def _write_and_close(descriptor, data):
    with open(descriptor, "wb") as pipe:
        pipe.write(data)


@pytest.fixture
def bench(lab):
    return Bench(lab)


def test_each_format_goes_out_and_comes_back(lab):
    bench = Bench(lab, block_size=512, page_size=16384)
    at = f"seq:{bench.json('import', 'tt0', bench.raw)['point']['seq']}"
    for kind, driver in DRIVERS.items():
        bench.wipe()
        # qemu-img would take this for an option, a protocol or a list.
        name = f'-nbd:a,b "c\udcff.{kind.upper()}'
        assert bench.json("export", "tt0", f"./{name}", "--at", at)["format"] == kind
        image = lab.folder / name
        run("qemu-img", "compare", "-f", driver, "-F", "raw", image, bench.raw)
        info = json.loads(run("qemu-img", "info", "--output=json", image))
        assert (info["format"], info["virtual-size"]) == (driver, 6 * MIB)
        assert kind != "vmdk" or b'SPARSE "-nbd:a,b _c\xff.VMDK"' in image.read_bytes()

        done = bench.json("import", "tt0", "--", name)
        assert (done["format"], done["written_bytes"]) == (kind, 3 * MIB + 16384)
        bench.assert_holds(bench.disk, kind)
        image.unlink()


def test_other_programs_images_come_in_from_a_file_and_from_a_pipe(bench):
    for kind, options in VARIETIES:
        image = bench.convert("unnamed", kind, *options)
        assert f"unnamed ({kind}) into" in bench.text("import", "tt0", image.name)
        bench.assert_holds(bench.disk, f"{options} from a file")
        bench.wipe()
        assert f"input ({kind}) into" in bench.piped(image.read_bytes(), "import", "tt0", "-")
        bench.assert_holds(bench.disk, f"{options} from a pipe")
        bench.wipe()


def test_a_disk_goes_through_pipes_of_both_kinds(bench):
    done = json.loads(bench.piped(bench.disk, "--json", "import", "tt0", "-"))
    assert (done["size_bytes"], done["written_bytes"]) == (len(bench.disk), 3 * MIB + 4096)
    whole = bench.disk.ljust(6 * MIB, b"\0")
    assert_same(bench.output("export", "tt0", "-"), whole, "the output")
    assert not (bench.folder / "-").exists()
    (bench.folder / "out").write_bytes(
        bench.output("export", "tt0", "/dev/stdout", "--format=vmdk")
    )
    run("qemu-img", "compare", "-f", "vmdk", bench.folder / "out", bench.raw)

    bench.volume.target.call("bdev_tt_add_volume", name="tt1", store="tt0", size_mib=6)
    os.mkfifo(bench.folder / "fifo")
    exporting = bench.start("export", "tt0", "fifo")
    # Held open until both have it, so that neither depends on which starts first.
    held = os.open(bench.folder / "fifo", os.O_RDWR)
    importing = bench.start("import", "tt1", "fifo")
    assert "Exported" in exporting.communicate(timeout=60)[1]
    os.close(held)
    bench.finish(importing, 0)
    assert_same(bench.output("export", "tt1", "-"), whole, "the copy")


def test_a_point_is_still_read_where_nbd_cannot_be_used(bench):
    data = bench.volume.overwrite().data
    # No NBD socket has room for its name beside this one.
    folder = bench.volume.target.socket_path.parent
    link = folder / ("x" * (100 - len(str(folder)))) / "s"
    link.parent.mkdir()
    link.symlink_to(folder / "rpc.sock")
    with (bench.folder / "out").open("wb") as file:
        process = bench.start("-s", link, "export", "tt0", "-", stdout=file)
    assert "reading through RPC" in bench.finish(process, 0)[1]
    assert_same((bench.folder / "out").read_bytes(), data, "the output")


def test_raw_means_the_bytes_themselves(bench):
    image = bench.convert("inner.qcow2", "qcow2")
    inner = image.read_bytes()
    bench.text("import", "tt0", image, "--format", "raw")
    bench.assert_holds(inner, "the volume")

    # The receipt says that this one is raw, though it starts as a qcow2 does.
    bench.text("export", "tt0", "outer.qcow2", "--format", "raw")
    bench.text("export", "tt0", "outer.qcow2", "--update")
    bench.wipe()
    assert bench.json("import", "tt0", "outer.qcow2")["format"] == "raw"
    bench.assert_holds(inner, "the volume")
    bench.text("export", "tt0", "outer.qcow2", "--force")
    assert not (bench.folder / "outer.qcow2.timekits").exists()

    fixed = bench.convert("fixed", *VARIETIES[-1][:1], *VARIETIES[-1][1]).read_bytes()
    bench.piped(fixed, "import", "tt0", "-", "--format", "raw")
    bench.assert_holds(fixed, "the volume")


def test_no_other_file_is_opened_unless_asked(bench):
    folder = bench.folder
    base = bench.convert("base.qcow2", "qcow2")
    vmdk = bench.convert("base.vmdk", "vmdk")
    run("qemu-img", "create", "-f", "qcow2", "-F", "qcow2", "-b", base.name, folder / "top.qcow2")
    run("qemu-img", "create", "-f", "vmdk", "-F", "vmdk", "-b", vmdk.name, folder / "top.vmdk")
    bench.convert("apart.qcow2", "qcow2", "-o", f"data_file={folder}/data")
    flat = bench.convert("flat.vmdk", "vmdk", "-o", "subformat=monolithicFlat")
    # A binary header, whose descriptor alone counts.
    header = b"KDMV" + struct.pack("<IIQQQQ", 1, 0, 0, 128, 1, 20)
    (folder / "sly.vmdk").write_bytes(header.ljust(512, b"\0") + flat.read_bytes().ljust(10240))

    for name in "top.qcow2", "top.vmdk", "apart.qcow2", "flat.vmdk", "sly.vmdk":
        assert "--follow-backing" in bench.error("import", "tt0", name)
        bench.assert_holds(b"", name)
        bench.text("import", "tt0", name, "--follow-backing")
        bench.assert_holds(bench.disk, name)
        bench.wipe()

    path = bench.volume.target.socket_path.with_name("trap.sock")
    with socket.create_server(str(path), family=socket.AF_UNIX) as trap:
        remote = ["-u", "-F", "raw", "-b", f"nbd+unix:///?socket={path}"]
        run("qemu-img", "create", "-f", "qcow2", *remote, folder / "remote", "1M")
        data = (folder / "remote").read_bytes()
        assert "has the backing file nbd" in bench.piped(data, "import", "tt0", "-", code=1)
        trap.setblocking(False)
        with pytest.raises(BlockingIOError):
            trap.accept()


def test_an_image_that_was_cut_short_is_refused(bench):
    """The cuts are of each kind that qemu-img by itself would fill with made-up bytes."""
    compressed = VARIETIES[0][1]
    for kind, options, cut in (
        ("qcow2", [], 1),
        ("qcow2", [], 2 * MIB),
        ("qcow2", compressed, 30),
        ("qcow2", compressed, -140_000),
        ("vmdk", [], 1),
        ("vhd", [], MIB),
        ("vhd", VARIETIES[-1][1], 1000),
        ("vhdx", [], 1),
        ("vdi", [], 1),
    ):
        image = bench.convert(f"image.{kind}", kind, *options)
        # Some formats end in padding.
        image.write_bytes(image.read_bytes().rstrip(b"\0")[:-cut])
        assert re.search("cut short|as a sound", bench.error("import", "tt0", image)), (kind, cut)
    bench.assert_holds(b"", "the volume")

    # Not every program fills its last sector.
    image = bench.convert("unpadded", "qcow2", *compressed)
    image.write_bytes(image.read_bytes().rstrip(b"\0") + bytes(2))
    bench.text("import", "tt0", image)
    bench.assert_holds(bench.disk, "the volume")


def test_bad_imports_say_why_and_change_nothing(bench):
    folder = bench.folder
    (folder / "disk.gz").write_bytes(gzip.compress(bytes(MIB)))
    run("tar", "-C", folder, "-cf", folder / "disk.ova", "disk.gz")
    (folder / "junk.vhdx").write_bytes(b"x" * 4096)
    (folder / "junk").write_bytes(b"QFI\xfb" + b"\0\0\0\2" + b"\xff" * 4088)
    run("qemu-img", "create", "-f", "qcow2", folder / "huge", "100T")
    secret = ["--object", "secret,id=key,data=x", "-o", "encrypt.format=aes,encrypt.key-secret=key"]
    run("qemu-img", "create", "-f", "qcow2", *secret, folder / "locked", "1M")
    child = bytearray(bench.convert("child", "vhd").read_bytes())
    child[63] = 4
    (folder / "child").write_bytes(child)
    for words, reason in (
        (["disk.gz"], "Pipe it in from gzip -dc"),
        (["disk.ova"], "Unpack it"),
        (["junk.vhdx"], "give --format raw"),
        (["junk"], "cannot be read as a sound qcow2"),
        (["huge"], "has 100 TiB, and tt0 only 6 MiB"),
        (["huge", "--format", "vmdk"], "is not a vmdk image"),
        (["locked"], "is encrypted"),
        (["child", "--follow-backing"], "differencing"),
    ):
        assert reason in bench.error("import", "tt0", *words)
    for data, reason in (
        (b"", "is empty"),
        (b"x" * 1000, "cut short"),
        (bytes(7 * MIB), "more than"),
    ):
        assert reason in bench.piped(data, "import", "tt0", "-", code=1)
    bench.assert_holds(b"", "the volume")

    table = bytes(446) + struct.pack("<B3xB3xII", 0, 0x83, 2048, 4096) + bytes(48) + b"\x55\xaa"
    assert "may have been cut short" in bench.piped(table, "import", "tt0", "-")


def test_bad_exports_say_why_and_leave_nothing(bench):
    (bench.folder / "old.vhd").write_text("precious")
    for words, reason in (
        (["old.vhd"], "Give --force"),
        (["old.vhd", "--update"], "only a raw file"),
        (["-", "--since", "now"], "only a raw file"),
        (["-", "--json"], "--json cannot"),
        ([bench.volume.base.path, "--force", "--format", "qcow2"], "in use as the bdev"),
    ):
        assert reason in bench.error("export", "tt0", *words)
    bench.volume.target.call("bdev_tt_add_volume", name="huge", store="tt0", size_mib=4 << 20)
    assert "too large" in bench.error("export", "huge", "old.vhd", "--force")
    assert (bench.folder / "old.vhd").read_text() == "precious"

    screen, terminal = pty.openpty()
    for command, stream in ("export", "stdout"), ("import", "stdin"):
        process = bench.start(command, "tt0", "-", **{stream: terminal})
        assert "is not a pipe or a file" in bench.finish(process, 1)[1]
    os.close(screen)
    os.close(terminal)
    process = bench.start("export", "tt0", "-")
    process.stdout.close()
    bench.finish(process, 1)


def test_purged_pages_fail_an_export_unless_they_may_be_zero(bench):
    old = bench.volume.overwrite()
    bench.volume.overwrite()
    bench.volume.call("tt_purge", lba=1, count=1)
    bench.raw.write_bytes(old.data[:4096] + bytes(4096) + old.data[8192:])
    for name in "out.qcow2", "-":
        assert "was purged" in bench.error("export", "tt0", name, "--at", old.at)
    zeroed = "--at", old.at, "--purged", "zero"
    assert_same(bench.output("export", "tt0", "-", *zeroed), bench.raw.read_bytes(), "the output")
    bench.text("export", "tt0", "out.qcow2", *zeroed)
    run("qemu-img", "compare", bench.folder / "out.qcow2", bench.raw)


def test_an_interrupt_ends_a_conversion_or_a_stalled_pipe(bench):
    bench.volume.overwrite()
    process = bench.signal_while_copying(signal.SIGTERM, "export", "tt0", "out.qcow2")
    bench.finish(process, 128 + signal.SIGTERM)
    assert not (bench.folder / "out.qcow2").exists()

    for command in "export", "import":
        process = bench.start(command, "tt0", "-", "--force", stdin=subprocess.PIPE)
        if command == "import":
            process.stdin.write("x" * 5 * MIB)
        wait_until(lambda: bench.volume.target.entries("tt_nbd_list"), "the copy to start")
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
        assert not bench.temporary_bdevs()
    bench.volume.check()


def test_an_image_that_does_not_fit_in_the_store_changes_nothing(lab):
    volume = Volume(lab, FileBase(lab), size_mib=256)
    image = lab.folder / "full.qcow2"
    run("qemu-img", "create", "-f", "qcow2", image, "256M")
    run("qemu-io", "-c", "write -P 1 0 256M", image)
    errors = Timekits(volume).error("import", "tt0", image)
    assert "has up to 256 MiB of data" in errors
    assert "has no room" in errors
    assert volume.entries("tt_diff") == []
