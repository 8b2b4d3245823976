# SPDX-License-Identifier: BSD-3-Clause
"""What the target serves just now, whoever set it up."""

from dataclasses import dataclass, field

from ..client import Client, Json
from .addresses import address_text
from .model import NBD, NVME, VHOST


@dataclass(frozen=True)
class Served:
    kind: str
    name: str
    bdev: str
    # As its RPC lists it.
    details: Json = field(repr=False)

    @property
    def addresses(self) -> list[str]:
        listeners = self.details.get("listen_addresses", ())
        return [address_text(each["traddr"], each["trsvcid"]) for each in listeners]

    @property
    def is_reachable(self) -> bool:
        return self.kind != NVME or bool(self.addresses)


def volumes(client: Client) -> list[Json]:
    return list(client.entries("bdev_tt_list"))


def served(client: Client) -> list[Served]:
    methods = client.call("rpc_get_methods")
    found = [
        Served(NBD, server["socket"], server.get("view") or server["name"], server)
        for server in client.call("tt_nbd_list")["entries"]
    ]
    if "nvmf_get_subsystems" in methods:
        found += [
            Served(NVME, subsystem["nqn"], namespace["bdev_name"], subsystem)
            for subsystem in client.call("nvmf_get_subsystems")
            for namespace in subsystem.get("namespaces", ())
        ]
    if "vhost_get_controllers" in methods:
        found += [
            Served(VHOST, vhost_socket(controller), bdev, controller)
            for controller in client.call("vhost_get_controllers")
            # It has none once its bdev has been removed.
            if (bdev := controller["backend_specific"].get("block", {}).get("bdev"))
        ]
    return found


def vhost_socket(controller: Json) -> str:
    """SPDK joins its folder, which is the root, to a name that starts with a slash too."""
    return str(controller["socket"]).replace("//", "/")


def connections(client: Client, export: Served) -> int:
    if export.kind == NVME:
        return len(client.call("nvmf_subsystem_get_controllers", nqn=export.name))
    return (
        len(export.details["sessions"]) if export.kind == VHOST else export.details["connections"]
    )
