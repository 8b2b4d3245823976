/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Little-endian encoding of everything on the base. A decoder never reads past its end: it returns
 * zeros and sets `overrun`, so that a parser checks once, after its last field.
 */

#ifndef TT_UTIL_CODEC_H
#define TT_UTIL_CODEC_H

#include "util/env.h"

struct tt_encoder {
	uint8_t *next;
	uint8_t *end;
};

struct tt_decoder {
	const uint8_t *next;
	const uint8_t *end;
	bool overrun;
};

static inline struct tt_encoder
tt_encoder(void *buffer, size_t size)
{
	return (struct tt_encoder){.next = buffer, .end = (uint8_t *)buffer + size};
}

static inline struct tt_decoder
tt_decoder(const void *buffer, size_t size)
{
	return (struct tt_decoder){.next = buffer, .end = (const uint8_t *)buffer + size};
}

static inline size_t
tt_encoder_room(const struct tt_encoder *out)
{
	return out->end - out->next;
}

static inline size_t
tt_decoder_left(const struct tt_decoder *in)
{
	return in->end - in->next;
}

/* Whether exactly the whole input was read. */
static inline bool
tt_decoder_done(const struct tt_decoder *in)
{
	return !in->overrun && in->next == in->end;
}

static inline void
tt_put_bytes(struct tt_encoder *out, const void *bytes, size_t size)
{
	assert(size <= tt_encoder_room(out));
	memcpy(out->next, bytes, size);
	out->next += size;
}

static inline void
tt_get_bytes(struct tt_decoder *in, void *bytes, size_t size)
{
	if (size > tt_decoder_left(in)) {
		memset(bytes, 0, size);
		in->next = in->end;
		in->overrun = true;
		return;
	}
	memcpy(bytes, in->next, size);
	in->next += size;
}

/* An unsigned integer of 1 to 8 bytes. */
static inline void
tt_put(struct tt_encoder *out, uint64_t value, size_t size)
{
	uint64_t little = htole64(value);

	assert(size == 8 || value >> (8 * size) == 0);
	tt_put_bytes(out, &little, size);
}

static inline uint64_t
tt_get(struct tt_decoder *in, size_t size)
{
	uint64_t little = 0;

	tt_get_bytes(in, &little, size);
	return le64toh(little);
}

#define TT_MAX_VARINT 10U

/* Seven bits to a byte, from the low ones. The top bit says that more follow. */
static inline void
tt_put_varint(struct tt_encoder *out, uint64_t value)
{
	for (; value >= 0x80; value >>= 7) {
		tt_put(out, (value & 0x7f) | 0x80, 1);
	}
	tt_put(out, value, 1);
}

static inline uint64_t
tt_get_varint(struct tt_decoder *in)
{
	uint64_t value = 0;

	for (uint32_t shift = 0; shift < 64 && in->next < in->end; shift += 7) {
		value |= (uint64_t)(*in->next & 0x7f) << shift;
		if (*in->next++ < 0x80) {
			return value;
		}
	}
	in->next = in->end;
	in->overrun = true;
	return 0;
}

static inline uint32_t
tt_varint_size(uint64_t value)
{
	return (70 - __builtin_clzll(value | 1)) / 7;
}

/* A difference, with its sign in the lowest bit, so that a small one makes a short varint. */
static inline uint64_t
tt_step_from(uint64_t from, uint64_t to)
{
	return (to - from) << 1 ^ (uint64_t)((int64_t)(to - from) >> 63);
}

/* Each of these leaves the value in *last, for the next. */
static inline void
tt_put_step(struct tt_encoder *out, uint64_t *last, uint64_t value)
{
	tt_put_varint(out, tt_step_from(*last, value));
	*last = value;
}

static inline uint64_t
tt_get_step(struct tt_decoder *in, uint64_t *last)
{
	uint64_t step = tt_get_varint(in);

	return *last += step >> 1 ^ -(step & 1);
}

/* Up to 255 bytes, after their count. */
static inline void
tt_put_string(struct tt_encoder *out, const char *text)
{
	tt_put(out, strlen(text), 1);
	tt_put_bytes(out, text, strlen(text));
}

static inline void
tt_get_string(struct tt_decoder *in, char *text, size_t size)
{
	size_t length = tt_get(in, 1);

	if (length >= size) {
		in->overrun = true;
		length = 0;
	}
	tt_get_bytes(in, text, length);
	text[length] = '\0';
}

/* The CRC32C of some bytes, given that of those before them. */
uint32_t tt_crc_extend(uint32_t crc, const void *buffer, size_t size);

static inline uint32_t
tt_crc(const void *buffer, size_t size)
{
	return tt_crc_extend(0, buffer, size);
}

/*
 * Superblocks, journal frames and checkpoint pieces all start with a magic and a CRC of the rest.
 */
#define TT_MAGIC_SIZE 8
#define TT_SEAL_SIZE 12

static inline void
tt_seal(void *block, const char *magic, size_t size)
{
	struct tt_encoder out = tt_encoder(block, size);

	tt_put_bytes(&out, magic, TT_MAGIC_SIZE);
	tt_put(&out, tt_crc((uint8_t *)block + TT_SEAL_SIZE, size - TT_SEAL_SIZE), 4);
}

static inline bool
tt_is_sealed(const void *block, const char *magic, size_t size)
{
	struct tt_decoder in = tt_decoder((const uint8_t *)block + TT_MAGIC_SIZE, 4);

	return memcmp(block, magic, TT_MAGIC_SIZE) == 0 &&
	       tt_get(&in, 4) == tt_crc((const uint8_t *)block + TT_SEAL_SIZE, size - TT_SEAL_SIZE);
}

#endif
