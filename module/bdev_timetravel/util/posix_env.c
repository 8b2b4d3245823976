/* SPDX-License-Identifier: BSD-3-Clause */

#include "util/posix_env.h"

static int64_t
read_clock(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * (int64_t)TT_SEC + now.tv_nsec / 1000;
}

uint64_t
tt_posix_monotonic_clock(struct tt_env *env)
{
	return read_clock(CLOCK_MONOTONIC);
}

int64_t
tt_posix_wall_clock(struct tt_env *env)
{
	return read_clock(CLOCK_REALTIME);
}

void *
tt_posix_alloc_buffer(struct tt_env *env, size_t size)
{
	return tt_must_alloc(size);
}

void
tt_posix_free_buffer(struct tt_env *env, void *buffer)
{
	free(buffer);
}
