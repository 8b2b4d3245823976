# SPDX-License-Identifier: BSD-3-Clause
"""The commands for streams, replicas and their followers."""

import os
from dataclasses import replace

from ..lists import parse_names
from .params import COUNT, DURATION, MIB, NAME, POINT
from .table import Command, Param, Switch, Value

VOLUMES = Param(
    "volumes",
    Value("BDEV,...", parse_names, is_list=True),
    "up to 64 volumes of one store; may be repeated",
    "-v",
    required=True,
)
PIPE = Param(
    "pipe", Value("SOCKET", os.path.abspath), "a Unix socket that you listen on", required=True
)
TOKEN = Param("token", Value("TOKEN", str), "where the destination stands, as resume:...")
FOLLOWER = Param("follower", Value("NAME", str), "a name for the destination", required=True)

COMMANDS = (
    Command(
        "tt_send",
        "Write a stream of some volumes and their history to a socket",
        (
            VOLUMES,
            PIPE,
            Param("group", Value("GROUP", str), "the name of their group, for the receiver"),
            TOKEN,
            Param("since", POINT, "in place of a token: a point that the destination has"),
            Param("start", POINT, "where a whole stream begins (default: the oldest point)"),
            replace(FOLLOWER, required=False),
            Param("max_mib", MIB, "end the stream after about this much data"),
            Param("with_origin", Switch.FLAG, "the destination has the origin of a clone"),
            Param("skip_unreadable", Switch.FLAG, "send damaged pages as lost"),
        ),
        example="--volumes web --pipe /run/stream.sock",
        details="'timekits send' is built on it, and is easier to use.",
        slow=True,
    ),
    Command(
        "tt_receive",
        "Read one stream from a socket into replicas",
        (replace(VOLUMES, help="a replica for each of the stream's volumes, in order"), PIPE),
        example="--volumes web --pipe /run/stream.sock",
        details="'timekits receive' is built on it, and is easier to use.",
        slow=True,
    ),
    Command(
        "tt_replica_status",
        "Show where replicas stand, and what their source has asked them to purge",
        (VOLUMES,),
        example="--volumes web",
    ),
    Command(
        "tt_promote",
        "Make replicas writable, at the last whole change that they have received",
        (VOLUMES,),
        example="--volumes db-data,db-log",
        slow=True,
    ),
    Command(
        "tt_demote",
        "Make volumes read-only replicas that have no source yet, and keep their history",
        (VOLUMES, Param("force", Switch.FLAG, "go ahead on an exported volume", "-f")),
        example="--volumes web",
        slow=True,
    ),
    Command(
        "tt_follower_set",
        "Keep the history that a destination still needs, for as long as there is room",
        (
            VOLUMES,
            FOLLOWER,
            TOKEN,
            Param("max_lag_sec", DURATION, "raise an alert beyond this lag (default: 5min)"),
        ),
        example="--volumes web --follower offsite --max-lag-sec 1h",
    ),
    Command(
        "tt_follower_delete",
        "Stop keeping history for a destination",
        (VOLUMES, FOLLOWER),
        example="--volumes web --follower offsite",
    ),
    Command(
        "tt_purge_dismiss",
        "Drop a request of a replica's source to purge, and erase nothing",
        (NAME, Param("request", COUNT, "its number, from tt_replica_status", required=True)),
        example="web --request 3",
    ),
)
