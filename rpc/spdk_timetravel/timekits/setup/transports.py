# SPDX-License-Identifier: BSD-3-Clause
"""Starts and stops each kind of export. A start adds only what is missing."""

import hashlib
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from ..client import Client
from ..errors import Failure, Refusal
from . import addresses
from .live import Served, vhost_socket
from .model import NBD, NVME, VHOST, Export

CONTROLLER_IDS = 1000
# Marks the subsystems that are made here.
_MODEL = "bdev_timetravel"


class Undo(ExitStack):
    """Calls that take a change back. They are made if the block fails."""

    def __init__(self, client: Client) -> None:
        super().__init__()
        self._client = client

    def call(self, method: str, /, **params: object) -> None:
        def attempt(kind: object, *_: object) -> None:
            # The first error is the one to report.
            with suppress(Failure):
                if kind is not None:
                    self._client.call_despite_interrupts(method, **params)

        self.push(attempt)


def start(client: Client, undo: Undo, export: Export, bdev: str, first_controller: int) -> None:
    if export.kind == NVME:
        _start_nvme(client, undo, export, bdev, first_controller)
        return
    if export.kind == VHOST:
        _start_vhost(client, undo, export, bdev)
    elif all(each["socket"] != export.socket for each in client.call("tt_nbd_list")["entries"]):
        client.call("tt_nbd_start", name=bdev, socket=export.socket, writable=export.seq is None)
        undo.call("tt_nbd_stop", socket=export.socket)
    if export.user is not None:
        try:
            shutil.chown(export.socket, export.user)
        except (LookupError, OSError) as error:
            raise Failure(f"cannot give {export.socket} to {export.user}: {error}") from None


def stop(client: Client, served: Served) -> None:
    call = client.call_despite_interrupts
    if served.kind == NBD:
        call("tt_nbd_stop", socket=served.name)
    elif served.kind == VHOST:
        call("vhost_delete_controller", ctrlr=served.details["ctrlr"])
    elif served.details["model_number"] == _MODEL and len(served.details["namespaces"]) == 1:
        call("nvmf_delete_subsystem", nqn=served.name)
    else:
        # Someone else made this subsystem, and may have more use for it.
        [nsid] = [n["nsid"] for n in served.details["namespaces"] if n["bdev_name"] == served.bdev]
        call("nvmf_subsystem_remove_ns", nqn=served.name, nsid=nsid)


def clear_remains(client: Client, export: Export) -> None:
    """A subsystem or controller outlives its bdev."""
    with suppress(Failure):
        if export.kind == VHOST:
            client.call_despite_interrupts("vhost_delete_controller", ctrlr=export.socket)
        elif export.kind == NVME:
            client.call_despite_interrupts("nvmf_delete_subsystem", nqn=export.name)


def _start_vhost(client: Client, undo: Undo, export: Export, bdev: str) -> None:
    if "vhost_get_controllers" not in client.call("rpc_get_methods"):
        raise Failure("this target has no vhost. Build it with an SPDK that has")
    for controller in client.call("vhost_get_controllers"):
        if vhost_socket(controller) == export.socket:
            if controller["backend_specific"]["block"]["bdev"] == bdev:
                return
            with _explained(f"a guest still holds {export.socket}, whose disk has gone. Stop it"):
                client.call("vhost_delete_controller", ctrlr=controller["ctrlr"])
    with _explained(f"the target cannot serve {bdev} at {export.socket}; its log says why"):
        client.call(
            "vhost_create_blk_controller",
            ctrlr=export.socket,
            dev_name=bdev,
            readonly=export.seq is not None,
        )
    undo.call("vhost_delete_controller", ctrlr=export.socket)


def _start_nvme(client: Client, undo: Undo, export: Export, bdev: str, first: int) -> None:
    nqn = export.name
    if all(each["trtype"] != "TCP" for each in client.call("nvmf_get_transports")):
        client.call("nvmf_create_transport", trtype="TCP")
    subsystem = next((s for s in client.call("nvmf_get_subsystems") if s["nqn"] == nqn), None)
    if subsystem is None:
        client.call(
            "nvmf_create_subsystem",
            nqn=nqn,
            serial_number=(export.view_uuid or export.volume_uuid).replace("-", "")[:20],
            model_number=_MODEL,
            min_cntlid=first,
            max_cntlid=first + CONTROLLER_IDS - 1,
        )
        undo.call("nvmf_delete_subsystem", nqn=nqn)
        subsystem = {"namespaces": [], "hosts": [], "listen_addresses": []}
    if not subsystem["namespaces"]:
        with _explained(f"the target cannot export {bdev}; its log says why"):
            client.call("nvmf_subsystem_add_ns", nqn=nqn, namespace={"bdev_name": bdev, "nsid": 1})
    elif [each["bdev_name"] for each in subsystem["namespaces"]] != [bdev]:
        raise Failure(f"the target has another subsystem named {nqn}")

    listening = Served(NVME, nqn, bdev, subsystem).addresses
    for text in export.addresses:
        if text not in listening:
            address, port = addresses.split(text)
            where = {
                "trtype": "TCP",
                "adrfam": f"IPv{address.version}",
                "traddr": str(address),
                "trsvcid": str(port),
            }
            with _explained(f"cannot listen on {text}: it is in use, or is not this host's"):
                client.call("nvmf_subsystem_add_listener", nqn=nqn, listen_address=where)
            undo.call("nvmf_subsystem_remove_listener", nqn=nqn, listen_address=where)

    # Last, because the builds of SPDK disagree on how a host is removed.
    admitted = {host["nqn"] for host in subsystem["hosts"]}
    new = {host: secret for host, secret in export.hosts.items() if host not in admitted}
    keys = {host: secret and _key(client, undo, secret) for host, secret in new.items()}
    for host, key in keys.items():
        with _explained(f"the target refuses {host!r} as the NQN of a host"):
            client.call("nvmf_subsystem_add_host", nqn=nqn, host=host, dhchap_key=key)


def _key(client: Client, undo: Undo, path: str) -> str:
    name = f"timekits.{hashlib.sha256(path.encode()).hexdigest()[:16]}"
    if all(key["name"] != name for key in client.call("keyring_get_keys")):
        with _explained(f"the secret {path} must be a file of the target's user, with mode 600"):
            client.call("keyring_file_add_key", name=name, path=path)
        undo.call("keyring_file_remove_key", name=name)
    return name


@contextmanager
def _explained(cause: str) -> Iterator[None]:
    """SPDK's own replies say little more than "Invalid parameters"."""
    try:
        yield
    except Refusal:
        raise Failure(cause) from None
