/* SPDX-License-Identifier: BSD-3-Clause */

#include "replica/token.h"

#include "index/clock.h"
#include "util/codec.h"

#include "spdk/base64.h"

#define FIELDS (sizeof(struct tt_bookmark) / sizeof(uint64_t))
#define CRC_SIZE 4U
#define MAX_BYTES ((TT_TOKEN_TEXT_SIZE - sizeof(TT_TOKEN_PREFIX)) / 4 * 3)

SPDK_STATIC_ASSERT((FIELDS * TT_MAX_VARINT) * TT_MAX_GROUP_VOLUMES + CRC_SIZE <= MAX_BYTES,
		   "a token must fit its text");

uint32_t
tt_bookmark_key(const struct spdk_uuid *uuid)
{
	return tt_crc(uuid, sizeof(*uuid));
}

const struct tt_bookmark *
tt_token_find(const struct tt_token *token, const struct spdk_uuid *uuid)
{
	for (uint32_t i = 0; i < token->count; i++) {
		if (token->bookmarks[i].key == tt_bookmark_key(uuid)) {
			return &token->bookmarks[i];
		}
	}
	return NULL;
}

void
tt_token_add(struct tt_token *token, const struct tt_replica *replica, const struct spdk_uuid *uuid)
{
	const struct tt_binding *binding = &replica->binding;
	bool has_pending = tt_has_pending(replica);

	if (replica->position != 0 || has_pending) {
		token->bookmarks[token->count++] = (struct tt_bookmark){
			.key = tt_bookmark_key(&binding->origin),
			.position = replica->position,
			.as_of = replica->as_of,
			.epoch = binding->epoch,
			.notes = binding->notes,
			.noted_seq = binding->noted_seq,
			.least_reference = spdk_max(binding->least_reference, replica->exact_from),
			.pending_seq = has_pending ? binding->pending.seq : 0,
			.pending_offset = has_pending ? binding->pending.offset : 0,
		};
	} else if (!tt_has_no_point(replica)) {
		token->bookmarks[token->count++] = (struct tt_bookmark){
			.key = binding->cannot_rejoin ? 0 : tt_bookmark_key(uuid),
			.as_of = replica->as_of,
			.is_former_source = true};
	}
}

const char *
tt_token_text(char text[TT_TOKEN_TEXT_SIZE], const struct tt_token *token)
{
	uint8_t bytes[MAX_BYTES] = {0};
	struct tt_encoder out = tt_encoder(bytes, sizeof(bytes));

	for (uint32_t i = 0; i < token->count; i++) {
		uint64_t fields[FIELDS];

		memcpy(fields, &token->bookmarks[i], sizeof(fields));
		for (size_t field = 0; field < FIELDS; field++) {
			tt_put_varint(&out, fields[field]);
		}
	}
	tt_put(&out, tt_crc(bytes, out.next - bytes), CRC_SIZE);
	spdk_base64_urlsafe_encode(stpcpy(text, TT_TOKEN_PREFIX), bytes, out.next - bytes);
	return text;
}

static bool
decode(struct tt_token *token, const uint8_t *bytes, size_t size)
{
	struct tt_decoder in = tt_decoder(bytes, size), crc = tt_decoder(bytes + size, CRC_SIZE);

	for (token->count = 0; tt_decoder_left(&in) > 0 && token->count < TT_MAX_GROUP_VOLUMES;) {
		struct tt_bookmark *bookmark = &token->bookmarks[token->count++];
		uint64_t fields[FIELDS];

		for (size_t field = 0; field < FIELDS; field++) {
			fields[field] = tt_get_varint(&in);
		}
		memcpy(bookmark, fields, sizeof(fields));
		in.overrun |= (bookmark->position | bookmark->pending_seq) > TT_MAX_SEQ ||
			      (bookmark->as_of | bookmark->epoch.time) >= TT_MAX_TIME;
	}
	return tt_decoder_done(&in) && tt_get(&crc, CRC_SIZE) == tt_crc(bytes, size);
}

int
tt_token_parse(struct tt_token *token, const char *text, struct tt_error *error)
{
	uint8_t bytes[TT_TOKEN_TEXT_SIZE];
	char shown[TT_PRINTABLE_SIZE];
	size_t size = 0;

	if (strncmp(text, TT_TOKEN_PREFIX, strlen(TT_TOKEN_PREFIX)) != 0 ||
	    strlen(text) >= TT_TOKEN_TEXT_SIZE ||
	    spdk_base64_urlsafe_decode(bytes, &size, text + strlen(TT_TOKEN_PREFIX)) != 0 ||
	    size < CRC_SIZE || !decode(token, bytes, size - CRC_SIZE)) {
		return tt_fail(
			error, -EINVAL,
			"token '%s' is cut or altered. Give all that the destination printed",
			tt_printable(shown, text));
	}
	return 0;
}
