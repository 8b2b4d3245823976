# SPDX-License-Identifier: BSD-3-Clause
"""The file systems that are read in this process."""

from collections.abc import Callable

from .exfat import ExFat
from .ext4 import Ext4
from .fat import Fat
from .mapped import MappedFileSystem
from .ntfs import Ntfs
from .partitions import Partition
from .region import Region

# By name. Each raises Declined if it cannot read the file system exactly.
READERS: dict[str, Callable[[Region, Partition], MappedFileSystem]] = {
    reader.name: reader for reader in (Ext4, Ntfs, Fat, ExFat)
}
