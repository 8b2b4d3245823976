/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What the fuzzers of the format start from: a small store that has packs, clones, snapshots,
 * purges, alerts and holds, both in its newer checkpoint and in the journal after that. There is
 * one in each format. The first release wrote that of format 1, which is in format1.specimen.
 */

#ifndef TT_FUZZ_SPECIMEN_H
#define TT_FUZZ_SPECIMEN_H

#include "sim/machine.h"

/* That of format 1 is smaller. */
#define SPECIMEN_SIZE (10 * TT_MIB)
#define SPECIMEN_PAGE 4096U
/* Of the first volume: those that have data. */
#define SPECIMEN_PAGES 6U

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

extern struct tt_sim_machine g_specimen;

/* Writes the store of the present format on the machine's empty disk. */
void specimen_make(void);

/* Puts a store back on the machine's disk, not loaded. Returns its superblock. */
struct tt_superblock specimen_restore(uint32_t format);
void specimen_write_superblock(const struct tt_superblock *super);

/* Where a content of the loaded store is on the disk. */
uint8_t *specimen_content(uint64_t id);

/* -EINPROGRESS if it takes too long, as a write may in a store whose policy is nonsense. */
int specimen_io(struct tt_volume *volume, enum tt_io_type type, uint64_t page, uint64_t at,
		void *buffer);
int specimen_read(struct tt_volume *volume, uint64_t page, uint64_t at, void *buffer);
void specimen_rest(uint64_t time);

/* Loads what is now on the disk, in the mode that the number picks. A refusal must have a reason.
 */
bool specimen_load(uint8_t choice);
/* The loaded store must bear reads, writes, seals, expiry and a close. */
void specimen_use(void);
/* Both. False if the load was refused. */
bool specimen_try(uint8_t choice);

#endif
