# SPDX-License-Identifier: BSD-3-Clause
"""Reading traces: each format, the ways that people save them, bad lines, and compaction."""

import gzip

import pytest

from spdk_timetravel.traces.compaction import Compaction
from spdk_timetravel.traces.reader import read_trace
from spdk_timetravel.traces.request import Op, TraceError

# Each is the same: a write of 8 KiB at 1 MiB, and 1.5 s later a read of 512 bytes at 4 KiB.
EXPECTED = [(0, Op.WRITE, 1 << 20, 8192), (1_500_000, Op.READ, 4096, 512)]
TABLES = {
    "msr": (
        "Timestamp,Hostname,DiskNumber,Type,Offset,Size,ResponseTime",
        "128166372000000000,hm,0,Write,1048576,8192,10",
        "128166372015000000,hm,0,Read,4096,512,10",
    ),
    "cloudphysics": ("version,time,op,size,lbn", "1,500000,2a,8192,2048", "1,2000000,28,512,8"),
    "alibaba": (
        "device_id,opcode,offset,length,timestamp",
        "7,W,1048576,8192,1577808144000000",
        "7,R,4096,512,1577808145500000",
    ),
    "systor": (
        "Timestamp,Response,IOType,LUN,Offset,Size",
        "1455592568.25,,W,2,1048576,8192",
        "1455592569.75,0.0005,R,2,4096,512",
    ),
    "spc": ("ASU,LBA,Size,Opcode,Timestamp", "0,2048,8192,w,0.5", "0,8,512,r,2.000000"),
}
BLKPARSE = (
    "  8,16   3   1     0.000000000  3645  Q  WS 2048 + 16 [java]",
    "  8,16   3   2     0.500000000  3645  D  WS 2048 + 16 [java]",
    "  8,16   3   3     0.600000000     0  C  WS 2048 + 16 [0]",
    "  8,16   3   0     0.700000000     0  m   N cfq3645 dispatched",
    "  8,16   3   4     0.800000000    12  D  FN [kworker/0:1]",
    "  8,16   1   1     2.000000000  3645  D  RA 8 + 1 [Web Content]",
    "CPU0 (8,16):",
    " Reads Queued:           0,        0KiB\t Writes Queued:           0,        0KiB",
    "Throughput (R/W): 1KiB/s / 2KiB/s",
)
FIO_2 = ("/a b add", "/a b write 1048576 8192", "/a b wait 1500000 0", "/a b read 4096 512")
FIO_3 = ("0 f open", "10 f write 1048576 8192", "20 f sync 0 0", "1500010 f read 4096 512")
SAMPLES = [
    *TABLES.items(),
    *((name, lines[1:]) for name, lines in TABLES.items()),
    ("ssdsim", ("0 3 2048 16 0", "1500000000 3 8 1 1")),
    ("disksim", ("0.250000 3 2048 16 0", "1500.250000 3 8 1 1")),
    ("disksim", ("time devno blkno bcount flags", "0.5\t3\t2048\t16\t1a", "1500.5\t3\t8\t1\t3")),
    ("disksim", ("flags,size,sector,device,time", "0,16,2048,3,0.25", "1,1,8,3,1500.25")),
    ("disksim", ("0.000000 3 2048 16 0", "1500.000000 3 8 1 1")),
    ("disksim", ("0,25;3;2048;16;0", "1500,25;3;8;1;1")),
    ("fiu", ("1000 7 nfsd 2048 16 W 6 0 d6c7", "1500001000 8 Web, Content 8 1 R 6 0 88b9")),
    ("blkparse", BLKPARSE),
    ("blkparse", [line.replace(" D ", " Q ") for line in BLKPARSE[1:]]),
    ("fio", ("fio version 2 iolog", *FIO_2)),
    ("fio", ("fio version 3 iolog", *FIO_3)),
    ("fio", FIO_3),
]
SAVINGS = {
    "plain": str.encode,
    "windows": lambda text: (text + "\n\n").replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "upper case": lambda text: text.upper().encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
}


@pytest.fixture
def read(tmp_path):
    def read(lines, *args, save=str.encode, **options):
        path = tmp_path / "trace"
        path.write_bytes(save("\n".join(lines)))
        return read_trace(path, *args, **options)

    return read


def requests(trace):
    columns = trace.requests
    times = [time - columns.times[0] for time in columns.times]
    return list(zip(times, columns.ops, columns.offsets, columns.lengths, strict=True))


def msr(count):
    return [f"{10**17 + i * 10**7},hm,0,Write,{i * 4096},4096,1" for i in range(count)]


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize(("name", "lines"), SAMPLES)
def test_each_format_is_recognised_however_it_was_saved(read, name, lines, saving):
    trace = read(lines, save=SAVINGS[saving])
    assert (trace.format, requests(trace), trace.bad_lines.count) == (name, EXPECTED, 0)


@pytest.mark.parametrize(
    "change",
    [
        lambda row: ";".join(row).replace(".", ","),
        "\t".join,
        lambda row: ", ".join(f'"{field}"' for field in row),
        lambda row: ",".join(reversed(row)),
        lambda row: ",".join(row) + ",,",
    ],
)
@pytest.mark.parametrize("name", TABLES)
def test_tables_as_spreadsheets_save_them(read, name, change):
    trace = read(["My trace", *(change(line.split(",")) for line in TABLES[name]), ";;;"])
    assert (trace.format, requests(trace), trace.bad_lines.count) == (name, EXPECTED, 0)


def test_a_header_in_another_order_is_not_guessed_at(read):
    with pytest.raises(TraceError, match="another order of columns, and none named offset"):
        read(["device_id,opcode,length,where,timestamp", "7,W,8192,4096,1"], "alibaba")


@pytest.mark.parametrize("name", ["", "ata_read.csv.gz", "ata_write.csv"])
def test_a_ransap_run_is_both_of_its_files(tmp_path, name):
    (tmp_path / "ata_read.csv.gz").write_bytes(gzip.compress(b"100,1600000000,8,512\n"))
    (tmp_path / "ata_write.csv").write_text("100,100000000,2048,8192,0.75,-0.0\n")
    trace = read_trace(tmp_path / name)
    assert (trace.format, requests(trace)) == ("ransap", EXPECTED)
    assert next(Compaction(trace.requests, 4096).lines()) == "0 W 4096 8192 750\n"


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("1,hm,0,Write,4096", "it has 5 fields"),
        ("1,hm,0,Wipe\x1b[2J,0,512,1", r"operation 'Wipe\x1b[2J' is not"),
        ("1,hm,0,Write,-4096,512,1", "offset '-4096' is not"),
        ("1,hm,0,Write,4.000,512,1", "offset '4.000' is not"),
        ("1.28166E+17,hm,0,Write,0,512,1", "may be rounded"),
        ("#VALUE!,hm,0,Write,0,512,1", "time '#VALUE!' is not"),
        (f"1,hm,0,Write,{1 << 63},512,1", "past the end of any disk"),
        (f"1,hm,0,Write,0,{1 << 40},1", "more than 1 GiB"),
    ],
)
def test_a_bad_line_is_skipped_and_reported_by_number(read, line, reason):
    trace = read(["# a comment", *msr(2), "", line, *msr(1)])
    assert (len(trace.requests), trace.bad_lines.count) == (3, 1)
    assert "line 5: " in trace.bad_lines.notes[0]
    assert reason in trace.bad_lines.notes[0]


def test_many_bad_lines_are_refused_unless_allowed(read):
    lines = msr(100) + ["oops"] * 11
    with pytest.raises(TraceError, match=r"line 101: .* 11 of 111 lines .* --max-bad-lines 11"):
        read(lines)
    assert len(read(lines, max_bad_lines=11).requests) == 100
    with pytest.raises(TraceError, match="line 101: "):
        read(lines[:101], max_bad_lines=0)


def test_the_bytes_of_a_tar_file_do_not_hide_the_trace(read):
    record = "1000 7 nfsd 2048 16 W 6 0 d6c7"
    trace = read(["./Pax\0\0ustar\0 x\x000 a", "\0\0name\0 0\0ustar" + record, record, "\0" * 999])
    assert (trace.format, len(trace.requests)) == ("fiu", 1)


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", "it is empty"),
        (b"Dear diary,\nnothing happened today at all.\n", "no trace.* The formats are alibaba"),
        (b"1,2,3,4\n5,6,7,9\n", "As ransap, line 1: size 4 is not a multiple"),
        (b"1.2E+17,hm,0,Write,0,512,1\n", "As msr, line 1: time .* rounded"),
        (bytes(range(256)) * 9, "no trace"),
        (b"x" * 100_000, "line 1 is over 64 KiB"),
        (gzip.compress("\n".join(msr(99)).encode())[:-20], "cut short"),
        (b"1 0 28 512 0\n", "could be cloudphysics or ssdsim"),
    ],
    ids=range(8),
)
def test_a_file_that_is_no_trace_is_refused(read, data, reason):
    with pytest.raises(TraceError, match=reason):
        read([], save=lambda _: data)


def test_a_corrupt_time_is_mended_and_disorder_is_sorted(read):
    trace = read(["0,0,512,w,2", "0,1,512,w,1", "0,2,512,w,1266874889.7", "0,3,512,w,600000"])
    times_and_sectors = [(time // 10**6, offset // 512) for time, _, offset, _ in requests(trace)]
    assert times_and_sectors == [(0, 1), (0, 2), (1, 0), (599_999, 3)]
    assert trace.bad_times.count == 1
    assert "line 3: " in trace.bad_times.notes[0]


def test_disksim_has_decimal_milliseconds(read):
    trace = read(["0.000 1 2048 16 1", "0.250 1 4096 8 0", "1500.125 2 8192 8 0"])
    assert requests(trace) == [
        (0, Op.READ, 1 << 20, 8192),
        (250, Op.WRITE, 2 << 20, 4096),
        (1_500_125, Op.WRITE, 4 << 20, 4096),
    ]


@pytest.mark.parametrize("zeroes", ["", ".0", ".00"])
def test_a_bad_line_does_not_turn_nanoseconds_into_milliseconds(read, zeroes):
    trace = read([*(f"{i * 10**9}{zeroes} 0 8 8 0" for i in range(9)), "2.5 0 8 8 0", "3 0 8 8 2"])
    assert (trace.format, trace.duration_us, trace.bad_lines.count) == ("ssdsim", 8 * 10**6, 2)
    assert "--time-unit" in trace.bad_lines.notes[0]


def test_nanoseconds_with_an_exponent_are_not_taken_for_milliseconds(read):
    trace = read([f"{i}.500000000E+09 0 8 8 0" for i in (1, 2, 3)])
    assert (trace.format, trace.duration_us) == ("ssdsim", 2 * 10**6)


LINES = {
    "alibaba": "7,W,0,512,{}",
    "blkparse": "8,16 3 2 {} 3645 D W 8 + 1 [java]",
    "cloudphysics": "1,{},2a,512,8",
    "disksim": "{} 0 8 1 0",
    "fio": "{} f write 0 512",
    "fiu": "{} 7 nfsd 8 1 W 6 0 d6c7",
    "msr": "{},hm,0,Write,0,512,1",
    "spc": "0,8,512,w,{}",
    "ssdsim": "{} 0 8 1 0",
    "systor": "{},0.1,W,2,0,512",
}


@pytest.mark.parametrize("name", LINES)
def test_the_unit_can_be_given_for_every_format(read, name):
    times = {"s": "2.5", "ms": "2500", "us": "2500000", "100ns": "25000000", "ns": "2500000000"}
    for unit, time in times.items():
        trace = read([LINES[name].format(each) for each in ("0", time)], name, time_unit=unit)
        assert (trace.duration_us, trace.bad_lines.count) == (2_500_000, 0)


def test_the_unit_applies_to_waits_and_not_to_ransap(read):
    assert read(["fio version 2 iolog", *FIO_2], time_unit="ms").duration_us == 1_500_000_000
    with pytest.raises(TraceError, match="Leave out --time-unit"):
        read(["100,1600000000,8,512"], time_unit="s")


@pytest.mark.parametrize("label", ["Time (s)", "timestamp [sec]", "time_seconds"])
def test_a_header_can_give_the_unit_unless_the_user_does(read, label):
    lines = [f"version,op,{label},size,lbn", "1,2a,7,512,8", "1,2a,9.5,512,8"]
    assert read(lines).duration_us == 2_500_000
    assert read(lines, time_unit="ms").duration_us == 2500


def spaced(name, count, last):
    return [LINES[name].format(i * last // (count - 1)) for i in range(count)]


@pytest.mark.parametrize(
    ("lines", "unit", "reason"),
    [
        (spaced("cloudphysics", 1600, 100), None, "16,000,000 a second, .* s makes it 16 a second"),
        (spaced("cloudphysics", 1600, 100), "us", "16,000,000 a second, which no disk"),
        (spaced("cloudphysics", 20, 100), None, "200,000 a second, .* give --time-unit us"),
        (spaced("ssdsim", 100, 10_000), None, "10,000,000 a second, .* ms makes it 10 a second"),
        (spaced("alibaba", 100, 10**8), "s", "3.17 years: 0.0864 a day"),
    ],
    ids=range(5),
)
def test_a_rate_that_cannot_be_right_is_refused_by_name(read, lines, unit, reason):
    with pytest.raises(TraceError, match=reason):
        read(lines, time_unit=unit)


def test_a_fast_or_short_trace_is_read_and_doubted_only_if_its_unit_is_assumed(read):
    assert read(spaced("cloudphysics", 20, 100), time_unit="us").doubt is None
    assert read(spaced("fio", 20, 100)).doubt is None
    assert read(spaced("cloudphysics", 20, 10**6)).doubt is None
    assert "3 requests take only 0.0001 s" in read(spaced("cloudphysics", 3, 100)).doubt
    assert "20 requests take only 0 s" in read(spaced("ssdsim", 20, 900)).doubt


def test_one_device_can_be_chosen(read):
    lines = ["0,0,512,w,0", "10,8,512,w,1", "2,0,512,w,2"]
    assert requests(read(lines, device="10")) == [(0, Op.WRITE, 4096, 512)]
    with pytest.raises(TraceError, match="no device '3', only: 0 2 10"):
        read(lines, device="3")


def test_compaction_keeps_overlaps_and_alignment_and_parts_devices(read):
    far = 1 << 40
    trace = read(
        [
            f"1 a write {far + 512} 4096",
            "2 a read 8192 100",
            f"3 a write {far + 4096} 4096",
            "4 b write 8192 4096",
            f"5 a trim 12288 {far}",
            "6 a trim 0 4096",
        ]
    )
    compaction = Compaction(trace.requests, 4096)
    assert compaction.size == 4 * 4096
    assert [line.strip() for line in compaction.lines()] == [
        "0 W 4608 4096",
        "1 R 0 512",
        "2 W 8192 4096",
        "3 W 12288 4096",
        "4 T 4096 8192",
    ]
