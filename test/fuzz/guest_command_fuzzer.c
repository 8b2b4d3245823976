/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Any bytes as a vendor command. What parses must keep to the volume and the bounds, the fullest
 * reply must fit the buffer, and the command that a reply gives for going on must parse.
 */

#include "guest/command.h"

#define NEXT_FIELDS_OFFSET 32U

static const struct tt_guest_geometry g_geometries[] = {
	{2 * TT_MIB, 4096, 4096},
	{8192 * TT_MIB, 512, 4096},
	{TT_MAX_PAGES * 4096, 4096, 4096},
	{TT_MAX_PAGES * 65536, 512, 65536},
};

static void
check_move(const struct tt_guest_command *command)
{
	uint64_t pages = command->geometry.size / command->geometry.page_size, total = 0;

	assert(command->range_count >= 1 && command->range_count <= TT_MAX_RANGES);
	for (uint32_t i = 0; i < command->range_count; i++) {
		const struct tt_range *range = &command->ranges[i];

		assert(range->count >= 1 && range->count <= pages);
		assert(spdk_max(range->source, range->target) <= pages - range->count);
		total += range->count;
	}
	assert(total <= TT_GUEST_MAX_CHANGE_PAGES);
}

static void
check_answer(const struct tt_guest_command *command, uint8_t *reply, size_t size, bool is_full)
{
	static struct tt_entry entries[TT_GUEST_MAX_BUFFER / TT_GUEST_ENTRY_SIZE];
	static uint8_t data[TT_GUEST_MAX_BUFFER];
	uint32_t page_size = command->geometry.page_size;
	uint64_t end = command->offset + command->length;
	uint64_t first_page = command->offset / page_size;
	uint64_t last_page = command->length > 0 ? (end - 1) / page_size : first_page;
	struct tt_query query = {
		.entries = entries,
		.data = data,
		.count = is_full ? command->limit : 0,
		.has_position = is_full,
		.position = {.since = 1, .until = TT_MAX_SEQ, .seq = TT_MAX_SEQ, .page = last_page},
	};
	struct tt_encoder out = tt_encoder(reply, size);
	uint8_t entry[TT_GUEST_COMMAND_SIZE] = {command->opcode};
	struct tt_guest_command next;

	assert(command->limit >= 1 && last_page - first_page < TT_GUEST_MAX_QUERY_PAGES);
	tt_guest_encode_answer(&out, command, &query);
	assert(reply[8] == (is_full || command->left_over > 0));
	if (reply[8] == 0) {
		return;
	}
	memcpy(entry + 8, reply + NEXT_FIELDS_OFFSET, 8);
	memcpy(entry + 40, reply + NEXT_FIELDS_OFFSET + 8, 24);
	assert(tt_guest_parse(&next, entry, reply, size, &command->geometry) == TT_GUEST_SUCCESS);
	assert(next.has_position && next.with_data == command->with_data);
	assert(next.position.since == 1 && next.position.until == TT_MAX_SEQ);
	assert(next.position.seq == (is_full ? TT_MAX_SEQ : 2));
	assert(next.position.page == last_page + !is_full);
	assert(command->length == 0 ||
	       next.offset + next.length + next.left_over == end + command->left_over);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t data_size)
{
	struct tt_decoder in = tt_decoder(data, data_size);
	uint8_t entry[TT_GUEST_COMMAND_SIZE] = {tt_get(&in, 1)}, choice = tt_get(&in, 1), *buffer;
	const struct tt_guest_geometry *geometry =
		&g_geometries[choice % SPDK_COUNTOF(g_geometries)];
	size_t size = tt_get(&in, 3) % (2 * TT_GUEST_MAX_BUFFER);
	struct tt_guest_command command;

	/* The dwords that matter come first, and what the input lacks is zero. */
	tt_get_bytes(&in, entry + 40, spdk_min(tt_decoder_left(&in), 24U));
	tt_get_bytes(&in, entry + 8, spdk_min(tt_decoder_left(&in), 8U));
	buffer = calloc(spdk_max(size, 1U), 1);
	tt_get_bytes(&in, buffer, spdk_min(tt_decoder_left(&in), size));

	if (tt_guest_parse(&command, entry, buffer, size, geometry) == TT_GUEST_SUCCESS) {
		struct tt_encoder out = tt_encoder(buffer, size);

		assert(tt_guest_check_access(entry[0], TT_GUEST_NONE) == TT_GUEST_ACCESS_DENIED);
		assert((tt_guest_check_access(entry[0], TT_GUEST_QUERY) == TT_GUEST_SUCCESS) ==
		       (command.action == TT_GUEST_ASKS));
		assert(command.offset < geometry->size &&
		       command.length + command.left_over <= geometry->size - command.offset);
		assert(command.since.kind != TT_WHEN_SNAPSHOT && command.since.value >= 0);
		assert(command.until.kind != TT_WHEN_SNAPSHOT && command.until.value >= 0);
		if (command.action == TT_GUEST_ASKS) {
			check_answer(&command, buffer, size, choice & 0x80);
		} else if (command.action == TT_GUEST_MOVES) {
			check_move(&command);
		} else {
			assert(command.length > 0);
			assert(command.opcode == TT_GUEST_OP_ROLLBACK_ALL ||
			       command.length <= TT_GUEST_MAX_CHANGE_PAGES * geometry->page_size);
			tt_guest_encode_rollback(&out, 0, 0);
		}
	}
	free(buffer);
	return 0;
}
