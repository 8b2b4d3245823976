# SPDX-License-Identifier: BSD-3-Clause
"""`make run`: serves a time-travel volume on a file over NVMe/TCP, until it is interrupted."""

import argparse
import shlex
import sys
import time
from pathlib import Path

from file_target import BASE, VOLUME, file_target
from spdk_timetravel.quantities import MIB
from spdk_timetravel.target import LOOPBACK, Export, RpcError, Target

IMAGE_SIZE = 4096 * MIB


def is_blank(image: Path) -> bool:
    with image.open("rb") as file:
        return not any(file.read(MIB))


def open_volume(target: Target, image: Path) -> None:
    if is_blank(image):
        target.call("bdev_tt_create", name=VOLUME, base_bdev_name=BASE)
        print(f"Created {VOLUME} in {image}.")
    elif VOLUME in target.call("bdev_tt_load", base_bdev_name=BASE):
        print(f"Loaded {VOLUME}, with its history, from {image}. Delete that file to start afresh.")
    else:
        sys.exit(f"The store in {image} has no volume {VOLUME}. Move that file to start afresh.")


def export_volume(target: Target, port: int) -> Export:
    try:
        return target.export(VOLUME, port)
    except RpcError as error:
        sys.exit(
            f"Could not export {VOLUME} on {LOOPBACK}:{port} ({error}).\n"
            "If that port is taken, choose another with: make run PORT=N"
        )


def print_instructions(export: Export, socket: Path, log: Path) -> None:
    rpc = f"scripts/rpc.py -s {shlex.quote(str(socket))}"
    print(
        f"""\
Serving {VOLUME} over NVMe/TCP on {LOOPBACK}:{export.port}. The target's log is {log}.

Connect from this machine (nvme is in the package nvme-cli):
  sudo modprobe nvme-tcp
  sudo nvme connect -t tcp -a {LOOPBACK} -s {export.port} -n {export.nqn}

Look at its past, from another terminal:
  {rpc} bdev_tt_get_stats {VOLUME}
  {rpc} tt_time_query_all {VOLUME} --limit 20
  {rpc} tt_rollback_all {VOLUME} --to '10 sec ago' --dry-run

Before you stop the target, unmount and disconnect:
  sudo nvme disconnect -n {export.nqn}

Ctrl-C stops it.""",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="tt_tgt")
    parser.add_argument("folder", type=Path, help="where the store, log and RPC socket go")
    parser.add_argument("port", type=int, help="the NVMe/TCP port; 0 for any free one")
    args = parser.parse_args()
    image, socket = args.folder / "store.img", args.folder / "rpc.sock"

    with file_target(args.binary, image, IMAGE_SIZE, keep=True) as target:
        open_volume(target, image)
        export = export_volume(target, args.port)
        # The real socket has a new name each time; this one stays the same.
        socket.unlink(missing_ok=True)
        socket.symlink_to(target.socket_path)
        try:
            print_instructions(export, socket, target.log_path)
            while target.running:
                time.sleep(0.5)
        except SystemExit:
            # A signal is the usual way to end, so it is no failure.
            pass
        finally:
            socket.unlink(missing_ok=True)
    print(f"\nStopped. {VOLUME} and its history stay in {image}.")


if __name__ == "__main__":
    main()
