# SPDX-License-Identifier: BSD-3-Clause
"""The formats that wrap a disk, such as qcow2: which there are, and whether one is safe to read.

An image may come from anyone. It can name any file or server as a part of itself, and qemu-img
opens some of those as soon as it looks at the image. So those signs are looked for here first.
qemu-img also reads what is missing from a file as zeroes, so a cut must be found beforehand.
"""

import os
from dataclasses import dataclass
from pathlib import Path

from . import image_qcow2, qemu_img
from .errors import Failure
from .image_format import HEAD_BYTES
from .qemu_img import Image, QemuError

RAW = "raw"


@dataclass(frozen=True)
class Format:
    driver: str
    creation_options: tuple[str, ...] = ()


# Each name is also the usual suffix.
FORMATS = {
    "qcow2": Format("qcow2"),
    "vmdk": Format("vmdk"),
    # Without the option, the size is rounded to a geometry of cylinders.
    "vhd": Format("vpc", ("-o", "force_size=on")),
    "vhdx": Format("vhdx"),
    "vdi": Format("vdi"),
}

_COMPRESSORS = ("gzip", "xz", "zstd", "bzip2", "lz4")
_ARCHIVES = ("zip", "7z", "tar")
_QCOW2_EXTERNAL_DATA = 4
_VHD_DIFFERENCING = 4
_VHDX_UNIT = 512


def format_of_name(path: Path) -> str:
    suffix = path.suffix.lower().removeprefix(".")
    # That one is the raw half of a pair of files.
    return suffix if suffix in FORMATS and not path.name.endswith("-flat.vmdk") else RAW


def importable(container: str | None, label: str) -> str:
    """The format, given what image_format has found."""
    if container is None or container in FORMATS:
        return container or RAW
    if container in _COMPRESSORS:
        cure = f"Pipe it in from {container} -dc"
    else:
        cure = "Unpack it first" if container in _ARCHIVES else "Convert it with qemu-img first"
    raise Failure(
        f"{label} is in the format {container}. {cure}, or give --format raw to import its "
        "bytes as they are"
    )


class Container:
    def __init__(self, path: Path, label: str, name: str, *, follows: bool) -> None:
        self.image = Image(str(path.absolute()), FORMATS[name].driver)
        self._label = label
        self._name = name
        self._follows = follows
        with path.open("rb") as file:
            self._check_head(file.read(HEAD_BYTES))
            self._file_size = file.seek(0, os.SEEK_END)
        try:
            options = ["--backing-chain"] if follows else []
            found = qemu_img.describe(self.image, *options)
        except QemuError as error:
            raise self.unreadable(error) from None
        self._chain = found if follows else [found]
        if not follows and (backing := found.get("backing-filename")):
            raise self._refers(f"has the backing file {backing}")
        if any(each.get("encrypted") for each in self._chain):
            raise Failure(f"{label} is encrypted. Decrypt it first, with qemu-img convert")
        self.size: int = self._chain[0]["virtual-size"]

    def check(self) -> int:
        """Returns how many bytes of data it has."""
        try:
            # Not by the name in the chain, since JSON spoils one that is not UTF-8.
            self._check_file(self.image)
            for each in self._chain[1:]:
                self._check_file(Image(each["filename"], each["format"]))
            data = [each for each in qemu_img.extents(self.image) if each["data"]]
        except QemuError as error:
            raise self.unreadable(error) from None
        # The places in a chain are those of several files.
        if not self._follows:
            ends = (each["offset"] + each["length"] for each in data if "offset" in each)
            self._check_length(self.image, self._file_size, max(ends, default=0))
        return sum(each["length"] for each in data if not each["zero"])

    def unreadable(self, error: QemuError) -> Failure:
        said = str(error).replace(self.image.location, self._label)
        return Failure(f"{self._label} cannot be read as a sound {self._name} image: {said}")

    def _check_file(self, image: Image) -> None:
        qemu_img.check(image)
        # A raw backing file may be a server's address.
        if image.driver == RAW:
            return
        with Path(image.location).open("rb") as file:
            self._check_head(file.read(HEAD_BYTES))
            size = file.seek(0, os.SEEK_END)
            if image.driver == "qcow2":
                self._check_length(image, size, image_qcow2.least_file_size(file.fileno(), size))
            elif image.driver == "vhdx":
                self._check_length(image, size, size + -size % _VHDX_UNIT)

    def _check_length(self, image: Image, size: int, least: int) -> None:
        if size < least:
            raise Failure(
                f"{self._label if image == self.image else image.location} is cut short: it has "
                f"{size} bytes, and needs {least} or more. Copy or download it again"
            )

    def _check_head(self, head: bytes) -> None:
        # qemu-img would read the parent's parts as zeroes.
        if head.startswith(b"conectix") and int.from_bytes(head[60:64]) == _VHD_DIFFERENCING:
            raise Failure(
                f"{self._label} is or needs a differencing VHD, which qemu-img cannot read. Merge "
                "that with its parent first"
            )
        if self._follows:
            return
        is_qcow2_v3 = head.startswith(b"QFI\xfb") and int.from_bytes(head[4:8]) >= 3
        if is_qcow2_v3 and int.from_bytes(head[72:80]) & _QCOW2_EXTERNAL_DATA:
            raise self._refers("has its data in another file")
        # With no capacity in its header, even a binary VMDK is only a list of other files.
        has_data = head.startswith(b"COWD") or (head.startswith(b"KDMV") and any(head[12:20]))
        if self._name == "vmdk" and not has_data:
            raise self._refers("is a VMDK descriptor, with its data in other files")

    def _refers(self, how: str) -> Failure:
        return Failure(
            f"{self._label} {how}. An image can name any file of this machine, so if you trust "
            "it, import it by its path with --follow-backing"
        )
