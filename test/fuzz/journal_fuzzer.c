/* SPDX-License-Identifier: BSD-3-Clause */

/* Edits the journal of a store in the present format. */

#include "tamper.h"

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	tamper_with_journal(TT_FORMAT_VERSION, data, size);
	return 0;
}
