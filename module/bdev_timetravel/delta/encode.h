/* SPDX-License-Identifier: BSD-3-Clause */

/* Chooses the smallest form of a page: a delta against its reference, itself compressed, or raw. */

#ifndef TT_DELTA_ENCODE_H
#define TT_DELTA_ENCODE_H

#include "store/pack.h"

/*
 * Sets the slot's size and bytes, which lie in the scratch space of three pages. The reference may
 * be NULL, and is set to that if it is not used. False if the page is best left raw.
 */
bool tt_delta_encode(struct tt_slot *slot, const void *page, const void **reference,
		     uint8_t *scratch, uint32_t page_size);

#endif
