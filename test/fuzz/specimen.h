/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What the fuzzers of the format start from: a small store that has packs, clones, snapshots,
 * purges, alerts and holds, both in its newer checkpoint and in the journal after that.
 */

#ifndef TT_FUZZ_SPECIMEN_H
#define TT_FUZZ_SPECIMEN_H

#include "sim/machine.h"

#define SPECIMEN_PAGE 4096U
/* Of the first volume: those that have data. */
#define SPECIMEN_PAGES 6U

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

extern struct tt_sim_machine g_specimen;

/* Puts the store back on the machine's disk, not loaded. Returns its superblock. */
struct tt_superblock specimen_restore(void);
void specimen_write_superblock(const struct tt_superblock *super);

int specimen_read(struct tt_volume *volume, uint64_t page, uint64_t at, void *buffer);

/*
 * Loads what is now on the disk, in the mode that the number picks. It must be refused with a
 * reason, or else bear reads, writes, expiry and a close.
 */
void specimen_try(uint8_t choice);

#endif
