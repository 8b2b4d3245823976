/* SPDX-License-Identifier: BSD-3-Clause */

/* How far the data of the last purge is on its way off the base. */

#ifndef TT_SPACE_ERASURE_H
#define TT_SPACE_ERASURE_H

/* Anything but none is saved as the first stage, where a load starts again. */
enum tt_erasure {
	TT_ERASURE_NONE,
	/*
	 * Deltas against what was purged are encoded again, and then packs lose their dead slots.
	 */
	TT_ERASURE_REPACKING,
	TT_ERASURE_REPACKED,
	TT_ERASURE_SCRUBBING,
};

#endif
