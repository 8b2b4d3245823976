/* SPDX-License-Identifier: BSD-3-Clause */

/* Replication, as the engine sees it: the receivers that have a chunk to apply. */

#ifndef TT_REPLICA_PLUGIN_H
#define TT_REPLICA_PLUGIN_H

#include "ops/plugin.h"

struct tt_receivers {
	STAILQ_HEAD(, tt_receiver) running;
	uint64_t sessions;
};

extern const struct tt_plugin g_tt_replica_plugin;

#endif
