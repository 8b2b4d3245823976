/* SPDX-License-Identifier: BSD-3-Clause */

/* Turns an RPC's parameters into the act that the audit log is told of. */

#ifndef TT_RPC_ACT_H
#define TT_RPC_ACT_H

#include "ops/act.h"

#include "spdk/json.h"

/* Where the act keeps caller, reason or tool, if the key is one of those; or NULL. */
char *tt_rpc_act_statement(struct tt_act *act, const struct spdk_json_val *key);

/* Gives the act its kind, and as details the parameters, which must have been decoded. */
void tt_rpc_act_describe(struct tt_act *act, enum tt_audit_kind kind,
			 const struct spdk_json_val *params);

#endif
