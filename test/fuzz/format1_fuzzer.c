/* SPDX-License-Identifier: BSD-3-Clause */

/* Edits the journal or the checkpoint of a store of format 1, which a writable load upgrades. */

#include "tamper.h"

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (size == 0) {
		tamper_with_journal(1, data, 0);
		tamper_with_checkpoint(1, data, 0);
	} else {
		(data[0] % 2 == 0 ? tamper_with_journal : tamper_with_checkpoint)(1, data + 1,
										  size - 1);
	}
	return 0;
}
