/* SPDX-License-Identifier: BSD-3-Clause */

#include "act.h"

char *
tt_rpc_act_statement(struct tt_act *act, const struct spdk_json_val *key)
{
	return spdk_json_strequal(key, "caller") ? act->caller :
	       spdk_json_strequal(key, "reason") ? act->reason :
	       spdk_json_strequal(key, "tool")	 ? act->tool :
						   NULL;
}

/* SPDK writes JSON in ASCII, so this can be cut anywhere. */
static int
add_text(void *details, const void *text, size_t size)
{
	size_t length = strlen(details), room = TT_AUDIT_TEXT_SIZE - length;

	if ((size_t)snprintf((char *)details + length, room, "%.*s", (int)size,
			     (const char *)text) >= room) {
		memcpy((char *)details + TT_AUDIT_TEXT_SIZE - sizeof("..."), "...", sizeof("..."));
	}
	return 0;
}

static void
add_member(char *details, const struct spdk_json_val *key)
{
	struct spdk_json_write_ctx *w = spdk_json_write_begin(add_text, details, 0);

	add_text(details, " ", details[0] != '\0');
	add_text(details, key->start, key->len);
	add_text(details, "=", 1);
	if (w != NULL) {
		spdk_json_write_val(w, key + 1);
		spdk_json_write_end(w);
	}
}

static bool
changes_within_a_run(const struct spdk_json_val *key)
{
	static const char *const names[] = {"lba", "count", "ranges", "cursor", "limit", "pipe"};

	for (size_t i = 0; i < SPDK_COUNTOF(names); i++) {
		if (spdk_json_strequal(key, names[i])) {
			return true;
		}
	}
	return false;
}

/* Of the others, `name` is the task's volume. */
static bool
names_something_new(enum tt_audit_kind kind)
{
	return kind == TT_AUDIT_CLONE || kind == TT_AUDIT_VIEW;
}

static void
describe_member(struct tt_act *act, const struct spdk_json_val *key)
{
	bool is_name = spdk_json_strequal(key, "name");

	if (spdk_json_strequal(key, "group") || (is_name && act->kind == TT_AUDIT_ADD_VOLUME)) {
		snprintf(act->name, sizeof(act->name), "%.*s", (int)key[1].len,
			 (const char *)key[1].start);
	} else if (tt_rpc_act_statement(act, key) == NULL && !spdk_json_strequal(key, "token") &&
		   (!is_name || names_something_new(act->kind)) &&
		   !(g_tt_audit_kinds[act->kind].comes_in_runs && changes_within_a_run(key))) {
		add_member(act->details, key);
	}
}

void
tt_rpc_act_describe(struct tt_act *act, enum tt_audit_kind kind, const struct spdk_json_val *params)
{
	act->kind = kind;
	/* Arrays come last, since they are what may not fit. */
	for (int arrays = 0; arrays <= 1; arrays++) {
		for (uint32_t at = 0; params != NULL && at < params->len;
		     at += 1 + spdk_json_val_len(&params[2 + at])) {
			const struct spdk_json_val *key = &params[1 + at];

			if (key[1].type != SPDK_JSON_VAL_NULL &&
			    (key[1].type == SPDK_JSON_VAL_ARRAY_BEGIN) == arrays) {
				describe_member(act, key);
			}
		}
	}
	/* With nothing to set, a call only shows the policy. */
	act->is_audited = kind != TT_AUDIT_POLICY || act->details[0] != '\0';
}
