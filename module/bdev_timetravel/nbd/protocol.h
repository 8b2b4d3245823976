/* SPDX-License-Identifier: BSD-3-Clause */

/* The numbers of the NBD protocol that this server uses. All go over the wire big-endian. */

#ifndef TT_NBD_PROTOCOL_H
#define TT_NBD_PROTOCOL_H

#include "util/codec.h"

#define TT_NBD_GREETING_MAGIC UINT64_C(0x4e42444d41474943)
#define TT_NBD_OPTION_MAGIC UINT64_C(0x49484156454f5054)
#define TT_NBD_OPTION_REPLY_MAGIC UINT64_C(0x3e889045565a9)
#define TT_NBD_REQUEST_MAGIC 0x25609513U
#define TT_NBD_SIMPLE_REPLY_MAGIC 0x67446698U
#define TT_NBD_CHUNK_MAGIC 0x668e33efU

#define TT_NBD_OPTION_HEADER_SIZE 16U
#define TT_NBD_REQUEST_SIZE 28U

enum tt_nbd_handshake_flag {
	TT_NBD_FIXED_NEWSTYLE = 1 << 0,
	TT_NBD_NO_ZEROES = 1 << 1,
};

enum tt_nbd_option {
	TT_NBD_OPT_EXPORT_NAME = 1,
	TT_NBD_OPT_ABORT = 2,
	TT_NBD_OPT_LIST = 3,
	TT_NBD_OPT_INFO = 6,
	TT_NBD_OPT_GO = 7,
	TT_NBD_OPT_STRUCTURED_REPLY = 8,
	TT_NBD_OPT_LIST_META_CONTEXT = 9,
	TT_NBD_OPT_SET_META_CONTEXT = 10,
};

#define TT_NBD_REP_ACK 1U
#define TT_NBD_REP_SERVER 2U
#define TT_NBD_REP_INFO 3U
#define TT_NBD_REP_META_CONTEXT 4U
#define TT_NBD_REP_ERR_UNSUP 0x80000001U
#define TT_NBD_REP_ERR_INVALID 0x80000003U
#define TT_NBD_REP_ERR_UNKNOWN 0x80000006U
#define TT_NBD_REP_ERR_TOO_BIG 0x80000009U

enum tt_nbd_info {
	TT_NBD_INFO_EXPORT = 0,
	TT_NBD_INFO_DESCRIPTION = 2,
	TT_NBD_INFO_BLOCK_SIZE = 3,
};

enum tt_nbd_export_flag {
	TT_NBD_HAS_FLAGS = 1 << 0,
	TT_NBD_READ_ONLY = 1 << 1,
	TT_NBD_SEND_FLUSH = 1 << 2,
	TT_NBD_SEND_FUA = 1 << 3,
	TT_NBD_SEND_TRIM = 1 << 5,
	TT_NBD_SEND_WRITE_ZEROES = 1 << 6,
	TT_NBD_CAN_MULTI_CONN = 1 << 8,
	TT_NBD_SEND_FAST_ZERO = 1 << 11,
};

enum tt_nbd_command {
	TT_NBD_CMD_READ = 0,
	TT_NBD_CMD_WRITE = 1,
	TT_NBD_CMD_DISC = 2,
	TT_NBD_CMD_FLUSH = 3,
	TT_NBD_CMD_TRIM = 4,
	TT_NBD_CMD_WRITE_ZEROES = 6,
	TT_NBD_CMD_BLOCK_STATUS = 7,
};

enum tt_nbd_command_flag {
	TT_NBD_FUA = 1 << 0,
	TT_NBD_NO_HOLE = 1 << 1,
	TT_NBD_REQ_ONE = 1 << 3,
	TT_NBD_FAST_ZERO = 1 << 4,
};

#define TT_NBD_CHUNK_IS_LAST 1U

enum tt_nbd_chunk {
	TT_NBD_CHUNK_DATA = 1,
	TT_NBD_CHUNK_HOLE = 2,
	TT_NBD_CHUNK_BLOCK_STATUS = 5,
	TT_NBD_CHUNK_ERROR = 0x8001,
};

#define TT_NBD_ALLOCATION_CONTEXT "base:allocation"
#define TT_NBD_STATE_HOLE_AND_ZERO 3U
/* Backup programs know QEMU's name for what has changed. Here a point follows it. */
#define TT_NBD_CHANGES_CONTEXT "qemu:dirty-bitmap:"
#define TT_NBD_STATE_DIRTY 1U

static inline void
tt_nbd_put(struct tt_encoder *out, uint64_t value, size_t size)
{
	tt_put(out, __builtin_bswap64(value) >> (64 - 8 * size), size);
}

static inline uint64_t
tt_nbd_get(struct tt_decoder *in, size_t size)
{
	return __builtin_bswap64(tt_get(in, size)) >> (64 - 8 * size);
}

#endif
