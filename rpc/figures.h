/* SPDX-License-Identifier: BSD-3-Clause */

/* Writes the statistics of stores and volumes, as members of an object that the caller has begun.
 */

#ifndef TT_RPC_FIGURES_H
#define TT_RPC_FIGURES_H

#include "engine/stats.h"

#include "spdk/json.h"

struct tt_device;

struct tt_rpc_figures {
	struct tt_stats stats;
	/* What the application thread knows. */
	char base_name[TT_PRINTABLE_SIZE];
	const char *power_safe;
	uint64_t longest_poll_us;
};

void tt_rpc_figures_init(struct tt_rpc_figures *figures, const struct tt_device *device);

void tt_rpc_write_store(struct spdk_json_write_ctx *w, const struct tt_rpc_figures *figures);
void tt_rpc_write_volume(struct spdk_json_write_ctx *w, const struct tt_volume_stats *stats,
			 bool is_exported);
void tt_rpc_write_attributes(struct spdk_json_write_ctx *w, const struct tt_stats *stats);
void tt_rpc_write_volume_policy(struct spdk_json_write_ctx *w,
				const struct tt_policy_report *report);

#endif
