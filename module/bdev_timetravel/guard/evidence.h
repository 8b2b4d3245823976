/* SPDX-License-Identifier: BSD-3-Clause */

/* The last half hour of a volume's signals, by the second, and the rules that judge them. */

#ifndef TT_GUARD_EVIDENCE_H
#define TT_GUARD_EVIDENCE_H

#include "index/point.h"

#define TT_EVIDENCE_SECONDS 1800U
/* A guest's page cache may hold a write back for 35 s. */
#define TT_RECENT_READ_SECONDS 60U
#define TT_REASON_SIZE 256U

/* Where damage may have begun: the earlier of the two. Each is UINT64_MAX if unknown. */
struct tt_origin {
	/* The first read of data that was then destroyed. */
	uint64_t read_time;
	/* Just before the first overwrite that may have been random. */
	struct tt_point before;
};

#define TT_NO_ORIGIN ((struct tt_origin){.read_time = UINT64_MAX, .before.seq = UINT64_MAX})

/* In bytes. Those that depend on entropy are estimates, scaled up from the samples. */
struct tt_second {
	uint64_t number;
	uint64_t read;
	uint64_t written;
	uint64_t random;
	/* Overwritten after a recent read, and the random part of that. */
	uint64_t rewritten;
	uint64_t ciphered;
	/* Random, over data that was not. */
	uint64_t scrambled;
	struct tt_origin origin;
	/* Read in this second and trimmed since, and when the first of it was read. */
	uint64_t doomed;
	uint64_t doomed_read_time;
};

/* Zeroed, it is empty. */
struct tt_evidence {
	/* Earlier seconds belong to an episode that is over. */
	uint64_t first_second;
	struct tt_second seconds[TT_EVIDENCE_SECONDS];
};

/* What the rules need beside the evidence. */
struct tt_circumstances {
	uint64_t second;
	/* Its writes are not always random, so random ones mean something. */
	bool is_entropy_telling;
	/* In the last minute. */
	bool has_trimmed_read_data;
	/* Bytes known to hold data that is not random. */
	uint64_t plain;
};

struct tt_judgement {
	char reason[TT_REASON_SIZE];
	struct tt_origin origin;
};

/* The entry of a second in the last half hour, which starts out empty. */
struct tt_second *tt_evidence_at(struct tt_evidence *evidence, uint64_t second);

/* Whether the seconds up to now show an attack. */
bool tt_evidence_judge(const struct tt_evidence *evidence, const struct tt_circumstances *now,
		       struct tt_judgement *verdict);

/* Whether a second is bulk writing of random data, and little else. */
bool tt_second_is_torrent(const struct tt_second *second);

#endif
