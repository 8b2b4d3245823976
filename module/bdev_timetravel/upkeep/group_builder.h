/* SPDX-License-Identifier: BSD-3-Clause */

/* Makes rows into a group, and works out what RAM is to keep of it. */

#ifndef TT_UPKEEP_GROUP_BUILDER_H
#define TT_UPKEEP_GROUP_BUILDER_H

#include "upkeep/edit.h"

/* How many of these rows fit in one. */
uint32_t tt_group_fit(const struct tt_history *history, const struct tt_row *rows, uint32_t count);

/* Takes as many as fit, and returns that. */
uint32_t tt_group_build(struct tt_built_group *built, const struct tt_volume *volume,
			enum tt_table_kind kind, const struct tt_row *rows, uint32_t count);

/* When expiry should next look at these rows. */
struct tt_due tt_rows_due(const struct tt_volume *volume, enum tt_table_kind kind,
			  const struct tt_row *rows, uint32_t count);

#endif
