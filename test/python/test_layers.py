# SPDX-License-Identifier: BSD-3-Clause
"""The check of the layers finds each kind of fault that it is there for."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
MODULE = "module/bdev_timetravel"


@pytest.mark.parametrize(
    ("name", "line", "complaint"),
    [
        (f"{MODULE}/store/new.c", '#include "index/volume.h"', "store/ may not include"),
        (f"{MODULE}/delta/new.c", '#include "guard/guard.h"', "delta/ may not include"),
        (f"{MODULE}/store/new.c", '#include "../index/volume.h"', "not a header of the module"),
        (f"{MODULE}/store/new.c", '#include "sim/disk.h"', "not a header of the module"),
        (f"{MODULE}/engine/new.c", '#include "spdk/thread.h"', "only bdev/ may include"),
        (f"{MODULE}/records/new.c", '#include "upkeep/edit.h"', "records/ may not include"),
        (f"{MODULE}/ops/new.c", '#include "format1/format1.h"', "ops/ may not include"),
        (f"{MODULE}/engine/new.c", '#include "format1/old_index.h"', "for format1/ alone"),
        (f"{MODULE}/ops/new.c", "tt_table_seek(cache, map, key, &spot);", "without a cursor"),
        (f"{MODULE}/upkeep/new.c", "tt_batch_remove(volume, batch);", "without a record"),
        (f"{MODULE}/misc/new.c", "", "not one of the layers"),
        ("rpc/new.c", '#include "ops/tasks.h"', "it reaches index/history.h"),
    ],
)
def test_a_fault_is_named(tmp_path, name, line, complaint):
    shutil.copytree(ROOT / MODULE, tmp_path / MODULE)
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text(line + "\n")

    check = [sys.executable, ROOT / "scripts/check_layers.py"]
    result = subprocess.run(check, cwd=tmp_path, capture_output=True, text=True, check=False)

    assert result.returncode == 1
    assert complaint in result.stderr
    assert all(fault.startswith(name) for fault in result.stderr.splitlines())
