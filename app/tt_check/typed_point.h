/* SPDX-License-Identifier: BSD-3-Clause */

/* Reads a point as people type it. timekits has the one parser of local times and spelt-out ages.
 */

#ifndef TT_CHECK_TYPED_POINT_H
#define TT_CHECK_TYPED_POINT_H

#include "index/point.h"

/* As tt_when_parse(). It runs timekits only for a form that the RPCs do not take. */
int tt_typed_point_parse(struct tt_when *when, const char *option, const char *text,
			 struct tt_error *error);

#endif
