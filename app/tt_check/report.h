/* SPDX-License-Identifier: BSD-3-Clause */

/* What tt_check prints, for people or as JSON. */

#ifndef TT_CHECK_REPORT_H
#define TT_CHECK_REPORT_H

#include "tt_check/check.h"
#include "tt_check/extraction.h"

void tt_report_check(const struct tt_check *check, bool json);
void tt_report_extraction(const struct tt_extraction *extraction, const struct tt_history *history,
			  bool json);

/* Prints '?' for whatever is not printable UTF-8, since a name on a base can be any bytes. */
void tt_report_text(FILE *out, const char *text);

#endif
