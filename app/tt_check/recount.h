/* SPDX-License-Identifier: BSD-3-Clause */

/* Recounts the engine's tables from scratch, to find what leaked or was freed twice. */

#ifndef TT_CHECK_RECOUNT_H
#define TT_CHECK_RECOUNT_H

#include "index/history.h"
#include "tt_check/rows.h"

/* NULL if all adds up; else what does not. */
const char *tt_recount(struct tt_history *history, const struct tt_page_reader *reader);

#endif
