# SPDX-License-Identifier: BSD-3-Clause
"""Objects that are missing, cut, altered, out of place, foreign or too new."""

import hashlib
import json
import shutil

from harness.archives import Archive, check_copy, header_of


def rewrite(path, stream=None, **fields):
    """As someone would who knows the format, and mends the checksums."""
    stream = stream or path.read_bytes().split(b"\n", 2)[2]
    fields |= {"size": len(stream), "sha256": hashlib.sha256(stream).hexdigest()}
    line = json.dumps(header_of(path) | fields, separators=(",", ":")).encode()
    path.write_bytes(
        b"TTARCHIVE 1 %s\n%s\n%s" % (hashlib.sha256(line).hexdigest().encode(), line, stream)
    )


def flip(path, offset):
    content = bytearray(path.read_bytes())
    content[offset] ^= 1
    path.write_bytes(content)


def write_points(volume, count):
    """Each fills one object."""
    points = []
    for _ in range(count):
        volume.write(0, 256)
        points.append(volume.mark())
    return points


def test_verify_names_each_damaged_object(lab, volume):
    archive = Archive(volume, lab.folder / "archive")
    write_points(volume, 20)
    archive.replicate()
    objects = sorted(lab.folder.glob("archive/*/*"))
    rewrite(objects[0], archive="another")
    objects[2].unlink()
    objects[4].write_bytes(objects[4].read_bytes()[:-1])
    flip(objects[6], -100)
    flip(objects[8], 100)
    shutil.copy(objects[11], objects[10])
    objects[12].write_bytes(objects[12].read_bytes().replace(b"TTARCHIVE 1", b"TTARCHIVE 2"))
    rewrite(objects[14], changes=0)
    rewrite(objects[17], volumes=7)
    rewrite(objects[-1], stream=b"not a stream")

    problems = archive.do("verify", code=1)["problems"]
    expected = {
        0: "from another archive",
        2: "is missing",
        4: "is cut",
        6: "is altered",
        8: "header does not match",
        10: "out of place",
        12: "of version 2",
        15: "was not written after",
        17: "did not write",
        -1: "not a stream",
    }
    for number, cause in expected.items():
        assert any(objects[number].name in each and cause in each for each in problems), problems
    assert len(problems) == len(expected)


def test_damage_leaves_an_earlier_point_and_the_next_generation_is_whole(lab, volume):
    archive = Archive(volume, lab.folder / "archive")
    points = write_points(volume, 4)
    archive.replicate()
    objects = sorted(lab.folder.glob("archive/*/*"))
    flip(objects[2], -100)
    result = archive.fetch("early", code=1)
    assert objects[2].name in result["errors"] and not result["writable"]
    check_copy(volume, "early", points[1].data, points[0])

    # The writer cannot go on from a header that it cannot read, so it sends all that is kept.
    flip(objects[-1], 100)
    assert "gets a new generation" in archive.replicate()
    assert archive.fetch("early", code=1)["writable"]
    check_copy(volume, "early", volume.model, *points)

    newest = sorted(lab.folder.glob("archive/000002/*"))[-1]
    flip(newest, -10)
    assert "no later generation is sound" in archive.do("prune", "--keep=0", "-y", code=1)["errors"]
    assert all(path.exists() for path in objects)
    newest.write_bytes(newest.read_bytes().replace(b"TTARCHIVE 1", b"TTARCHIVE 2"))
    assert "Upgrade" in archive.replicate(code=1)


def test_a_generation_that_has_lost_its_end_leaves_a_gap(lab, volume):
    archive = Archive(volume, lab.folder / "archive")
    points = write_points(volume, 3)
    archive.replicate("--new-base-after=1M")
    for path in sorted(lab.folder.glob("archive/000001/*"))[1:]:
        path.unlink()
    assert "has lost its end" in archive.do("list", code=1)["problems"][0]
    result = archive.fetch("copy", code=1)
    assert result["gaps"] == 1 and "has lost its end" in result["errors"]
    check_copy(volume, "copy", volume.model, points[0])
