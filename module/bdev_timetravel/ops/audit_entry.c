/* SPDX-License-Identifier: BSD-3-Clause */

#include "ops/audit_entry.h"

#include "index/clock.h"

#include <openssl/sha.h>

const struct tt_audit_kind_info g_tt_audit_kinds[TT_AUDIT_KINDS] = {
	[TT_AUDIT_POLICY] = {.name = "policy"},
	[TT_AUDIT_ROLLBACK] = {.name = "rollback"},
	[TT_AUDIT_GUEST_ROLLBACK] = {.name = "guest_rollback", .by_guest = true},
	[TT_AUDIT_PURGE] = {.name = "purge"},
	[TT_AUDIT_LOCK] = {.name = "lock"},
	[TT_AUDIT_HOLD] = {.name = "hold"},
	[TT_AUDIT_RELEASE] = {.name = "release"},
	[TT_AUDIT_ADD_VOLUME] = {.name = "add_volume"},
	[TT_AUDIT_CLONE] = {.name = "clone"},
	[TT_AUDIT_RESIZE] = {.name = "resize"},
	[TT_AUDIT_RENAME] = {.name = "rename"},
	[TT_AUDIT_DESTROY] = {.name = "destroy"},
	[TT_AUDIT_SNAPSHOT] = {.name = "snapshot"},
	[TT_AUDIT_SNAPSHOT_DELETE] = {.name = "snapshot_delete"},
	[TT_AUDIT_GROUP] = {.name = "group"},
	[TT_AUDIT_GROUP_DELETE] = {.name = "group_delete"},
	[TT_AUDIT_RANGE_CLONE] = {.name = "range_clone"},
	[TT_AUDIT_RANGE_MOVE] = {.name = "range_move"},
	[TT_AUDIT_RANGE_MERGE] = {.name = "range_merge"},
	[TT_AUDIT_ATTRIBUTES] = {.name = "attributes"},
	[TT_AUDIT_ALERT_ACK] = {.name = "alert_ack"},
	[TT_AUDIT_GIVE_UP] = {.name = "give_up_unreadable"},
	[TT_AUDIT_VIEW] = {.name = "view", .comes_in_runs = true},
	[TT_AUDIT_READ] = {.name = "read", .comes_in_runs = true},
	[TT_AUDIT_QUERY] = {.name = "query", .comes_in_runs = true},
	[TT_AUDIT_NBD] = {.name = "nbd", .comes_in_runs = true},
	[TT_AUDIT_EXPORT] = {.name = "export", .comes_in_runs = true},
	[TT_AUDIT_IMPORT] = {.name = "import", .comes_in_runs = true},
	[TT_AUDIT_SEND] = {.name = "send", .comes_in_runs = true},
	[TT_AUDIT_RECEIVE] = {.name = "receive", .comes_in_runs = true},
	[TT_AUDIT_REPLICATION] = {.name = "replication"},
	[TT_AUDIT_GUEST_READ] = {.name = "guest_read", .comes_in_runs = true, .by_guest = true},
	[TT_AUDIT_GUEST_QUERY] = {.name = "guest_query", .comes_in_runs = true, .by_guest = true},
};

void
tt_audit_entry_encode(const struct tt_audit_entry *entry, struct tt_encoder *out)
{
	tt_put(out, entry->id, 8);
	tt_put(out, entry->seq, 6);
	tt_put(out, entry->wall, 8);
	tt_put(out, entry->act.kind, 1);
	tt_put_string(out, entry->act.name);
	tt_put_string(out, entry->act.details);
	tt_put_string(out, entry->act.caller);
	tt_put_string(out, entry->act.reason);
	tt_put_string(out, entry->act.tool);
	tt_put(out, entry->place, 1);
	tt_put(out, entry->time, 8);
	tt_put(out, entry->kept_until, 8);
	tt_put(out, entry->drops_to, 8);
	if (entry->place == TT_AUDIT_UNLISTED) {
		tt_put(out, entry->count, 8);
		tt_put(out, entry->first_wall, 8);
	} else {
		tt_put_bytes(out, entry->previous, TT_HASH_SIZE);
	}
}

static bool
decode_after_details(struct tt_audit_entry *entry, struct tt_decoder *in)
{
	tt_get_string(in, entry->act.caller, sizeof(entry->act.caller));
	tt_get_string(in, entry->act.reason, sizeof(entry->act.reason));
	tt_get_string(in, entry->act.tool, sizeof(entry->act.tool));
	entry->place = tt_get(in, 1);
	entry->time = tt_get(in, 8);
	entry->kept_until = tt_get(in, 8);
	entry->drops_to = tt_get(in, 8);
	if (entry->place == TT_AUDIT_UNLISTED) {
		entry->count = tt_get(in, 8);
		entry->first_wall = (int64_t)tt_get(in, 8);
		return entry->count > 0 && tt_is_wall_time(entry->first_wall);
	}
	tt_get_bytes(in, entry->previous, TT_HASH_SIZE);
	return entry->place < TT_AUDIT_UNLISTED;
}

bool
tt_audit_entry_decode(struct tt_audit_entry *entry, struct tt_decoder *in)
{
	*entry = (struct tt_audit_entry){.id = tt_get(in, 8), .place = TT_AUDIT_UNCHAINED};
	entry->seq = tt_get(in, 6);
	entry->wall = (int64_t)tt_get(in, 8);
	entry->act.kind = tt_get(in, 1);
	tt_get_string(in, entry->act.name, sizeof(entry->act.name));
	tt_get_string(in, entry->act.details, sizeof(entry->act.details));
	return (tt_decoder_left(in) == 0 || decode_after_details(entry, in)) &&
	       tt_decoder_done(in) && entry->act.kind < TT_AUDIT_KINDS &&
	       tt_is_wall_time(entry->wall) && entry->time < TT_MAX_TIME;
}

uint64_t
tt_audit_entry_next(struct tt_decoder *records, struct tt_audit_entry *entry)
{
	struct tt_record record;
	bool is_whole = tt_record_get(records, &record, 2);
	struct tt_decoder body;

	assert(is_whole);
	body = record.body;
	if (entry != NULL) {
		tt_audit_entry_decode(entry, &record.body);
	}
	return tt_get(&body, 8);
}

const char *
tt_hash_text(char text[TT_HASH_TEXT_SIZE], const uint8_t hash[TT_HASH_SIZE])
{
	for (size_t i = 0; i < TT_HASH_SIZE; i++) {
		text[2 * i] = "0123456789abcdef"[hash[i] >> 4];
		text[2 * i + 1] = "0123456789abcdef"[hash[i] & 15];
	}
	text[TT_HASH_TEXT_SIZE - 1] = '\0';
	return text;
}

/* No field can hold a zero byte, so no two entries have the same text. */
void
tt_audit_entry_hash(const struct tt_audit_entry *entry, uint8_t hash[TT_HASH_SIZE])
{
	const struct tt_act *act = &entry->act;
	char previous[TT_HASH_TEXT_SIZE], id[24], seq[24], time[TT_TIME_TEXT_SIZE];
	const char *fields[] = {
		tt_hash_text(previous, entry->previous),
		id,
		g_tt_audit_kinds[act->kind].name,
		seq,
		tt_format_time(time, entry->wall),
		act->name,
		act->details,
		act->caller,
		act->reason,
		act->tool,
	};
	uint8_t text[2 * TT_AUDIT_RECORD_BYTES];
	struct tt_encoder out = tt_encoder(text, sizeof(text));

	snprintf(id, sizeof(id), "%" PRIu64, entry->id);
	snprintf(seq, sizeof(seq), "%" PRIu64, entry->seq);
	for (size_t i = 0; i < SPDK_COUNTOF(fields); i++) {
		tt_put_bytes(&out, fields[i], strlen(fields[i]) + 1);
	}
	SHA256(text, out.next - text, hash);
}

uint64_t
tt_act_key(const struct tt_act *act)
{
	uint8_t hash[TT_HASH_SIZE] = {0};
	struct tt_decoder in = tt_decoder(hash, sizeof(hash));

	tt_audit_entry_hash(&(struct tt_audit_entry){.act = *act}, hash);
	return tt_get(&in, 8);
}

const char *
tt_act_describe(char line[TT_MESSAGE_SIZE], const struct tt_act *act)
{
	char shown[5][TT_PRINTABLE_SIZE];

	snprintf(line, TT_MESSAGE_SIZE, "%s of %s (%s), caller '%s', reason '%s', tool '%s'",
		 g_tt_audit_kinds[act->kind].name, tt_printable(shown[0], act->name),
		 tt_printable(shown[1], act->details), tt_printable(shown[2], act->caller),
		 tt_printable(shown[3], act->reason), tt_printable(shown[4], act->tool));
	return line;
}
