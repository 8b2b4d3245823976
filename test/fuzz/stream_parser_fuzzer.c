/* SPDX-License-Identifier: BSD-3-Clause */

/* The parsers of a stream alone, which is far quicker than with a store. What they take is stable.
 */

#include "replica/stream.h"
#include "replica/token.h"

static uint8_t g_first[TT_CHUNK_ITEMS_SIZE], g_second[TT_CHUNK_ITEMS_SIZE];

static void
check_chunk(const uint8_t *data, size_t size)
{
	static struct tt_chunk chunk;
	struct tt_error error;

	memset(chunk.head, 0, TT_CHUNK_HEADER_SIZE);
	memcpy(chunk.head, data, spdk_min(size, TT_CHUNK_HEADER_SIZE));
	assert(tt_chunk_open(&chunk, &error) != 0 ||
	       (chunk.items_size <= TT_CHUNK_ITEMS_SIZE && chunk.data_size <= TT_CHUNK_DATA_SIZE));
}

/* Encodes again the next item, with its header if it is one. Returns the size, or 0 if it is bad.
 */
static size_t
recode(struct tt_decoder *in, uint8_t *bytes)
{
	static struct tt_stream_header header;
	struct tt_encoder out = tt_encoder(bytes, TT_CHUNK_ITEMS_SIZE);
	struct tt_item item;

	if (!tt_item_decode(&item, in)) {
		return 0;
	}
	if (item.type != TT_ITEM_HEADER) {
		tt_item_encode(&item, &out);
		assert(out.next - bytes <= TT_MAX_ITEM_SIZE);
	} else if (tt_stream_header_decode(&header, in)) {
		tt_stream_header_encode(&header, &out);
	}
	return out.next - bytes;
}

static void
check_token(const uint8_t *data, size_t size)
{
	static struct tt_token token;
	char text[512];
	struct tt_error error;

	snprintf(text, sizeof(text), TT_TOKEN_PREFIX "%.*s", (int)size, data);
	assert(tt_token_parse(&token, text, &error) == 0 || error.message[0] != '\0');
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct tt_decoder in = tt_decoder(data, size);
	size_t length;

	check_chunk(data, size);
	check_token(data, size);
	while ((length = recode(&in, g_first)) > 0) {
		struct tt_decoder again = tt_decoder(g_first, length);

		assert(recode(&again, g_second) == length &&
		       memcmp(g_first, g_second, length) == 0);
	}
	return 0;
}
