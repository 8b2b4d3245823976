/* SPDX-License-Identifier: BSD-3-Clause */

/* Parts of replies that several RPCs share. */

#ifndef TT_RPC_REPLY_H
#define TT_RPC_REPLY_H

#include "bdev/disk.h"
#include "index/missing.h"

#include "spdk/jsonrpc.h"

void tt_rpc_send_error(struct spdk_jsonrpc_request *request, const struct tt_error *error);

/* The error if there is one, and otherwise true. */
void tt_rpc_send_outcome(struct spdk_jsonrpc_request *request, const struct tt_error *error);

typedef void (*tt_rpc_write_result)(struct spdk_json_write_ctx *w, const struct tt_task *task);

/* The task's error if it has one. Otherwise what the function writes, or without one, true. */
void tt_rpc_send_result(struct spdk_jsonrpc_request *request, const struct tt_task *task,
			tt_rpc_write_result write_result);

/*
 * Runs the task on the disk's store, sends its result, and frees it: it must be the start of an
 * allocation. One that already has an error is not run.
 */
void tt_rpc_run(struct spdk_jsonrpc_request *request, const struct tt_disk *disk,
		const struct tt_task_type *type, struct tt_task *task,
		tt_rpc_write_result write_result);

#define TT_RPC_DEFAULT_LIMIT 1000U
#define TT_RPC_MAX_LIMIT 10000U

/* A list reply, which is encoded in slices. */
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
	uint64_t last_id;
	uint32_t room;
	bool has_more;
};

struct tt_param;

/* Takes name, cursor, limit, and `more` unless that is NULL. Answers the request if it fails. */
struct tt_disk *tt_rpc_short_list_decode(struct tt_rpc_short_list *list,
					 struct spdk_jsonrpc_request *request,
					 const struct spdk_json_val *params,
					 const struct tt_param *more);

void tt_rpc_short_list_begin(struct spdk_json_write_ctx *w);
/* Whether the caller should write this entry. */
bool tt_rpc_short_list_takes(struct tt_rpc_short_list *list, uint64_t id);
void tt_rpc_short_list_end(struct spdk_json_write_ctx *w, const struct tt_rpc_short_list *list);

/* Sends the name of a new bdev, once other modules have examined it and let go of it. */
void tt_rpc_send_new_name(struct spdk_jsonrpc_request *request, const char *name);

/* The members "seq" and "time". */
void tt_rpc_write_moment(struct spdk_json_write_ctx *w, uint64_t seq, int64_t wall);

/* A name of NULL makes it a bare object. */
void tt_rpc_write_point(struct spdk_json_write_ctx *w, const char *name, struct tt_moment moment);

/* How far a job that goes through a whole store has got. */
struct tt_rpc_progress {
	const char *state;
	/* Of the wall clock; NULL until they are known. */
	const int64_t *started;
	const int64_t *ended;
	uint64_t checked_pages;
	uint64_t total_pages;
};

/* As members of its status. */
void tt_rpc_write_progress(struct spdk_json_write_ctx *w, const struct tt_rpc_progress *progress);

void tt_rpc_write_policy(struct spdk_json_write_ctx *w, const struct tt_policy *policy,
			 const char *history_key);

void tt_rpc_write_lock(struct spdk_json_write_ctx *w, uint64_t seconds_left);

/* The members that say what a partial recovery lacks. */
void tt_rpc_write_missing(struct spdk_json_write_ctx *w, const struct tt_missing *missing,
			  uint32_t page_blocks);

#endif
