/* SPDX-License-Identifier: BSD-3-Clause */

/* For point.c: what a point means in a volume that is a replica, or has been one. */

#ifndef TT_INDEX_REPLICA_POINT_H
#define TT_INDEX_REPLICA_POINT_H

#include "index/point.h"

int tt_replica_resolve(const struct tt_volume *volume, const struct tt_when *when,
		       unsigned int reach, struct tt_point *point, struct tt_error *error);

/* In point.c: the same, as if each seq were the volume's own; and the error for an early point. */
int tt_point_resolve_own(const struct tt_volume *volume, const struct tt_when *when,
			 unsigned int reach, struct tt_point *point, struct tt_error *error);
int tt_point_too_old(const struct tt_volume *volume, const struct tt_when *when,
		     struct tt_error *error);

#endif
