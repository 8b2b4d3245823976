/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Decodes an RPC's parameters. SPDK's own decoder says only that something was wrong; this one
 * names the parameter, its value, and what would be accepted.
 */

#ifndef TT_RPC_PARAMS_H
#define TT_RPC_PARAMS_H

#include "bdev/disk.h"

#include "spdk/jsonrpc.h"
#include "spdk/rpc.h"

#define TT_TEXT_SIZE 256U

enum tt_param_type {
	/* These store a bool, a uint32_t and a uint64_t. */
	TT_PARAM_FLAG,
	TT_PARAM_U32,
	TT_PARAM_U64,
	/* A flag in an int, which can also say that it was absent. */
	TT_PARAM_CHOICE,
	/* char[TT_TEXT_SIZE] */
	TT_PARAM_TEXT,
	/* char[TT_NAME_SIZE]: any name, and one that no bdev has yet */
	TT_PARAM_NAME,
	TT_PARAM_NEW_NAME,
	/* struct tt_disk *: a volume, and a volume or a view */
	TT_PARAM_VOLUME,
	TT_PARAM_DISK,
	/* struct tt_when */
	TT_PARAM_POINT,
	/* A bool: whether "zero" was given rather than "fail" */
	TT_PARAM_PURGED,
	/* struct tt_token */
	TT_PARAM_TOKEN,
	/* struct spdk_uuid */
	TT_PARAM_UUID,
	/* const struct spdk_json_val *, an array whose length is between least and most */
	TT_PARAM_ARRAY,
	/* struct tt_policy_change, for every policy field; it has no name of its own */
	TT_PARAM_POLICY,
	/* struct tt_act: see TT_RPC_AUDITED() */
	TT_PARAM_ACT,
};

struct tt_param {
	const char *name;
	enum tt_param_type type;
	/* Left as it is when the parameter is absent or null. */
	void *value;
	bool required;
	/* For numbers. A most of 0 leaves only the type's limit. */
	uint64_t least;
	uint64_t most;
	/* For a policy: an error lists only the fields that a volume can have. */
	bool is_per_volume;
};

/*
 * The row that has a method audited. It fills in a struct tt_act, usually the task's, from caller,
 * reason, tool and the other parameters. A method without it takes those three, and ignores them.
 */
#define TT_RPC_AUDITED(act, kind)                          \
	{                                                  \
		NULL, TT_PARAM_ACT, (act), .least = (kind) \
	}

/* Answers the request itself if it returns false. */
bool tt_rpc_decode(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params,
		   const struct tt_param *specs, size_t count);

/* For a method that takes only the name of a volume. Answers the request itself if it is NULL. */
struct tt_disk *tt_rpc_decode_volume(struct spdk_jsonrpc_request *request,
				     const struct spdk_json_val *params);

/* As tt_rpc_decode(), for a method that answers by itself. */
int tt_rpc_decode_object(const struct spdk_json_val *params, const struct tt_param *specs,
			 size_t count, struct tt_error *error);

/* For an element of an array. */
int tt_rpc_decode_element(const struct spdk_json_val *object, const struct tt_param *specs,
			  size_t count, struct tt_error *error);
int tt_rpc_decode_value(const struct tt_param *spec, const struct spdk_json_val *value,
			struct tt_error *error);

#define TT_RPC_FOREACH(element, array)                                     \
	for ((element) = (array) + 1; (element) <= (array) + (array)->len; \
	     (element) += spdk_json_val_len(element))

#endif
