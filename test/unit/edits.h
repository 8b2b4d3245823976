/* SPDX-License-Identifier: BSD-3-Clause */

/* Pages of random bytes that change a little at a time, as those of a database do. */

#ifndef TT_UNIT_EDITS_H
#define TT_UNIT_EDITS_H

#include "fixture.h"

#define EDIT_SIZE (PAGE / 20)

/* What the page holds after so many edits. */
void edited_page(uint8_t *bytes, uint64_t page, uint32_t edits);

/* Writes the first pages as they are after so many edits. Returns the newest seq. */
uint64_t write_edits(uint32_t pages, uint32_t edits);
bool has_edits(uint32_t pages, uint64_t seq, uint32_t edits);

/* Reads each of the first pages, and overwrites it with noise, as ransomware does. */
void encrypt_pages(uint32_t pages);

#endif
