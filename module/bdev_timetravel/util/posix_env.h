/* SPDX-License-Identifier: BSD-3-Clause */

/* Parts of a tt_env that come straight from the operating system, for those who supply one. */

#ifndef TT_UTIL_POSIX_ENV_H
#define TT_UTIL_POSIX_ENV_H

#include "util/env.h"

uint64_t tt_posix_monotonic_clock(struct tt_env *env);
int64_t tt_posix_wall_clock(struct tt_env *env);

/* For media that can transfer any memory. */
void *tt_posix_alloc_buffer(struct tt_env *env, size_t size);
void tt_posix_free_buffer(struct tt_env *env, void *buffer);

#endif
