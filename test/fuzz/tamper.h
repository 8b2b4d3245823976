/* SPDX-License-Identifier: BSD-3-Clause */

/* Each edits the specimen of a format as the input says, seals it again, and tries it. */

#ifndef TT_FUZZ_TAMPER_H
#define TT_FUZZ_TAMPER_H

#include "specimen.h"

/* The records after the newer checkpoint, or the header of their first frame. */
void tamper_with_journal(uint32_t format, const uint8_t *data, size_t size);
/* The records or the header of the newer checkpoint. */
void tamper_with_checkpoint(uint32_t format, const uint8_t *data, size_t size);

#endif
