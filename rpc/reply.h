/* SPDX-License-Identifier: BSD-3-Clause */

/* Parts of replies that several RPCs share. */

#ifndef TT_RPC_REPLY_H
#define TT_RPC_REPLY_H

#include "history/history.h"

#include "spdk/jsonrpc.h"

void tt_rpc_send_error(struct spdk_jsonrpc_request *request, const struct tt_error *error);

/* Sends the name of a new bdev, once other modules have examined it and let go of it. */
void tt_rpc_send_new_name(struct spdk_jsonrpc_request *request, const char *name);

/* The members "seq" and "time". */
void tt_rpc_write_moment(struct spdk_json_write_ctx *w, uint64_t seq, int64_t wall);

/* A name of NULL makes it a bare object. */
void tt_rpc_write_point(struct spdk_json_write_ctx *w, const char *name,
			const struct tt_history *history, struct tt_point point);

void tt_rpc_write_policy(struct spdk_json_write_ctx *w, const struct tt_policy *policy);

#endif
