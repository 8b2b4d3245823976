# SPDX-License-Identifier: BSD-3-Clause
"""Gets the volumes under a name ready for a stream: makes replicas, and demotes a former source."""

import errno
from contextlib import suppress
from dataclasses import dataclass, field

from .. import display
from ..client import Client, Json
from ..errors import Failure, Refusal
from ..scratch import is_temporary, scratch_bdevs
from ..setup import arguments, bases, live, saved
from . import matching, state
from .header import Header, Member
from .settings import Settings, is_forced_command


@dataclass
class Replicas:
    # In the order of the stream's members.
    names: list[str]
    demoted: list[str] = field(default_factory=list)
    made: list[str] = field(default_factory=list)
    # That of those which were made, while they held nothing.
    empty_token: str = ""
    # In the group here, and no longer in the source's.
    leavers: list[str] = field(default_factory=list)


def volumes(client: Client) -> list[Json]:
    """While the target is loading its stores, a replica would seem to be missing."""
    saved.read(client, wait=True).refuse_standby()
    return [each for each in live.volumes(client) if not is_temporary(each["name"])]


def prepare(client: Client, name: str, header: Header, settings: Settings) -> Replicas:
    everything = volumes(client)
    present = matching.under(name, everything)
    found = matching.match(name, header, everything, trusted=settings.trusts_sender)
    pairs = list(zip(header.members, found, strict=True))
    if present and settings.store:
        _check_store(client, present[0], settings.store)
    writable = [(member, each) for member, each in pairs if each and not state.is_replica(each)]
    for member, volume in writable:
        _check_fail_back(name, member, volume, settings)
    lacking = [member for member, each in pairs if each is None]
    _check_new(name, lacking, present, settings)

    replicas = Replicas([], demoted=[volume["name"] for _, volume in writable])
    new_names = _choose_names(client, name, header, lacking, everything) if lacking else {}
    replicas.names = [each["name"] if each else new_names[member] for member, each in pairs]
    # An old stream that comes again must not put the group back as it was.
    is_old = any(_position(each) > header.until for each in present)
    replicas.leavers = [each["name"] for each in present if each not in found and not is_old]
    if replicas.demoted:
        client.call("tt_demote", volumes=replicas.demoted)
        display.tell(
            f"{', '.join(replicas.demoted)} will now follow the promoted replica, and can no "
            "longer be written. Any writes that were never sent stay, in a snapshot unsent-SEQ"
        )
    members = [each["name"] for each in present]
    if joining := [each["name"] for each in found if each and each not in present and not is_old]:
        members += joining
        client.call("tt_group_set", group=name, volumes=members)
    if new_names:
        replicas.empty_token = _make(client, name, header, new_names, members, settings)
        replicas.made = list(new_names.values())
    return replicas


def drop_leavers(client: Client, name: str, replicas: Replicas) -> None:
    """Only after the target has taken the stream, which shows that it is the source's."""
    if replicas.leavers:
        members = [each["name"] for each in matching.under(name, volumes(client))]
        staying = [each for each in members if each not in replicas.leavers]
        client.call("tt_group_set", group=name, volumes=staying)
        display.tell(f"{', '.join(replicas.leavers)} left the group {name}, and stays as a volume")
        replicas.leavers = []


def set_aside_empty(client: Client, group: list[Json]) -> None:
    """After a promotion. A disk without a point would be served to the guest, and sent back."""
    staying = [each["name"] for each in group if state.has_point(each)]
    if empty := [each["name"] for each in group if not state.has_point(each)]:
        name = group[0]["volume"]["group"]
        try:
            client.call("tt_group_set", group=name, volumes=staying)
            fate = f"has left the group {name}"
        except Refusal as refusal:
            fate = f"could not leave the group {name}: {refusal}"
        for each in empty:
            display.warn(f"{each} has no whole point, so it stays an empty replica, and {fate}")


def remove_if_empty(client: Client, replicas: Replicas) -> None:
    """A failure here must not hide the stream's. The next stream can use what is left."""
    call = client.call_despite_interrupts
    with suppress(Failure):
        made = replicas.made
        if made and call("tt_replica_status", volumes=made)["token"] == replicas.empty_token:
            for name in made:
                call("bdev_tt_delete", name=name, destroy=True)


def _position(volume: Json) -> int:
    """The source's seq that a replica has."""
    reached = state.of(volume).get("reached") if state.is_replica(volume) else None
    return int(reached["seq"]) if reached else 0


def _check_store(client: Client, volume: Json, store: str) -> None:
    if client.stats(store)["store_uuid"] != volume["store_uuid"]:
        raise Refusal(
            -errno.EEXIST,
            f"{volume['name']} exists, and is not in the store of {store}. Receive under another "
            "name, or leave --store out",
        )


def _check_fail_back(name: str, member: Member, volume: Json, settings: Settings) -> None:
    own, promoted_seq = volume["name"], volume["replication"].get("promoted_seq")
    demote = f"run timekits demote {name} here, which keeps its history"
    if volume["uuid"] != member.former_source or (promoted_seq or 0) > member.parting_seq:
        state = (
            "is not a replica"
            if promoted_seq is None
            else "is no replica any more: it was promoted, and has diverged from its source"
        )
        reason = f"{own} {state}. Receive under another name, or {demote}"
    elif volume["exported"]:
        reason = f"{own} is in use, so it cannot follow its promoted replica. Stop its guest, and "
        reason += f"run timekits unexpose {own}; or {demote}"
    elif not settings.trusts_sender:
        flag = "" if is_forced_command() else "give receive --fail-back, or "
        reason = f"{own} is writable. To let it follow its promoted replica, {flag}{demote}"
    else:
        return
    raise Refusal(-errno.EPERM, reason)


def _check_new(name: str, lacking: list[Member], present: list[Json], settings: Settings) -> None:
    for member in lacking:
        if member.since != 0:
            raise Refusal(
                -errno.ERANGE,
                f"the stream has only what changed in {member.name} after seq {member.since}, and "
                f"there is no replica of it under the name {name}. Send all of it",
            )
        if present and settings.quota and not settings.accept_disks:
            raise Refusal(
                -errno.EDQUOT,
                f"the disk {member.name} has joined the source's group, and would take {name} past "
                "its quota. To allow that, give the receiving side --accept-disks",
            )


def _choose_names(
    client: Client, name: str, header: Header, lacking: list[Member], everything: list[Json]
) -> dict[Member, str]:
    setup = saved.read(client)
    # The store of a saved name may be down, and could not load beside a second volume of that name.
    taken = {bdev["name"] for bdev in client.call("bdev_get_bdevs")}
    taken |= {export.volume for export in setup.exports} | {store.name for store in setup.stores}
    if not matching.under(name, everything) and arguments.checked(name) in taken:
        raise Refusal(-errno.EEXIST, f"the name {name} is in use. Receive under another")
    taken |= {each["volume"]["group"] for each in everything}
    names = {}
    for member in lacking:
        names[member] = matching.new_name(name, header, member, taken) if header.is_group else name
        taken.add(names[member])
    return names


def _make(
    client: Client,
    name: str,
    header: Header,
    new_names: dict[Member, str],
    members: list[str],
    settings: Settings,
) -> str:
    """Each gets its name last, so a crash leaves no writable volume under it. Returns the token."""
    total_size = sum(member.size for member in header.members)
    with scratch_bdevs(client) as scratch:
        store = members[0] if members else settings.store or bases.only_store(client)
        drafts = []
        for member in new_names:
            drafts.append(scratch.volume(store, max(1, member.size >> 20), member.block_size))
            client.call(
                "bdev_tt_set_volume_policy",
                name=drafts[-1],
                keep=settings.keep,
                quota_mib=settings.quota and max(1, settings.quota * member.size // total_size),
                min_retention_sec=settings.min_retention,
                max_retention_sec=settings.max_retention,
            )
        client.call("tt_demote", volumes=drafts)
        if header.is_group:
            client.call("tt_group_set", group=name, volumes=[*members, *drafts])
        token: str = client.call("tt_replica_status", volumes=drafts)["token"]
        for draft, new_name in zip(drafts, new_names.values(), strict=True):
            scratch.keep_as(draft, new_name)
    # The policy's reply has these too, but with a draft's name.
    for warning in client.stats(store)["warnings"]:
        display.warn(warning)
    return token
