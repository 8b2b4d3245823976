/* SPDX-License-Identifier: BSD-3-Clause */

/* Parts of replies that several RPCs share. */

#ifndef TT_RPC_REPLY_H
#define TT_RPC_REPLY_H

#include "history/history.h"

#include "spdk/jsonrpc.h"

void tt_rpc_send_error(struct spdk_jsonrpc_request *request, const struct tt_error *error);

/* Each sends the error if there is one. Otherwise true; and the point. */
void tt_rpc_send_outcome(struct spdk_jsonrpc_request *request, const struct tt_error *error);
void tt_rpc_send_point(struct spdk_jsonrpc_request *request, const struct tt_task *task,
		       struct tt_point point);

#define TT_RPC_DEFAULT_LIMIT 1000U
#define TT_RPC_MAX_LIMIT 10000U

/* A list reply, which is encoded in slices. It must not look at a store, which may go meanwhile. */
struct tt_rpc_list {
	struct spdk_jsonrpc_request *request;
	uint32_t count;
	/* Entries in a slice, if they are too large for the default. */
	uint32_t slice;
	/* Writes the members of one entry. */
	void (*write_entry)(struct tt_rpc_list *list, uint32_t index);
	/* Writes the members that follow the entries, and frees the list. */
	void (*finish)(struct tt_rpc_list *list);

	struct spdk_json_write_ctx *w;
	uint32_t next;
};

void tt_rpc_send_list(struct tt_rpc_list *list);
int tt_rpc_bad_cursor(const char *cursor, struct tt_error *error);

/* Hexadecimal numbers with dots between them. */
bool tt_rpc_parse_cursor(const char *cursor, uint64_t *const *fields, size_t count);

/* A list of a store that is short enough to write at once. Its entries have rising ids. */
struct tt_rpc_short_list {
	struct spdk_jsonrpc_request *request;
	struct spdk_json_write_ctx *w;
	const struct tt_volume *volume;
	uint64_t last_id;
	uint32_t room;
	bool has_more;
};

/* Takes name, cursor and limit. Answers the request itself if it returns false. */
bool tt_rpc_short_list_begin(struct tt_rpc_short_list *list, struct spdk_jsonrpc_request *request,
			     const struct spdk_json_val *params);

/* Whether the caller should write this entry. */
bool tt_rpc_short_list_takes(struct tt_rpc_short_list *list, uint64_t id);
void tt_rpc_short_list_end(struct tt_rpc_short_list *list);

/* Sends the name of a new bdev, once other modules have examined it and let go of it. */
void tt_rpc_send_new_name(struct spdk_jsonrpc_request *request, const char *name);

/* The members "seq" and "time". */
void tt_rpc_write_moment(struct spdk_json_write_ctx *w, uint64_t seq, int64_t wall);

/* A name of NULL makes it a bare object. */
void tt_rpc_write_point(struct spdk_json_write_ctx *w, const char *name,
			const struct tt_history *history, struct tt_point point);

void tt_rpc_write_policy(struct spdk_json_write_ctx *w, const struct tt_policy *policy);

void tt_rpc_write_volume_names(struct spdk_json_write_ctx *w, const struct tt_history *history);

void tt_rpc_write_lock(struct spdk_json_write_ctx *w, const struct tt_history *history);

/* The members that say what a partial recovery lacks. */
void tt_rpc_write_missing(struct spdk_json_write_ctx *w, const struct tt_missing *missing,
			  uint32_t page_blocks);

#endif
