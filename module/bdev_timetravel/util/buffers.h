/* SPDX-License-Identifier: BSD-3-Clause */

/* A bounded pool of equal buffers that the media can transfer, for one thread. */

#ifndef TT_UTIL_BUFFERS_H
#define TT_UTIL_BUFFERS_H

#include "util/env.h"

struct tt_buffers {
	struct tt_env *env;
	uint8_t *memory;
	/* Each free buffer starts with a pointer to the next. */
	void *first_free;
};

static inline void
tt_buffers_put(struct tt_buffers *buffers, void *buffer)
{
	*(void **)buffer = buffers->first_free;
	buffers->first_free = buffer;
}

/* NULL if all are in use. */
static inline void *
tt_buffers_get(struct tt_buffers *buffers)
{
	void *buffer = buffers->first_free;

	if (buffer != NULL) {
		buffers->first_free = *(void **)buffer;
	}
	return buffer;
}

static inline int
tt_buffers_init(struct tt_buffers *buffers, struct tt_env *env, size_t count, size_t size)
{
	*buffers = (struct tt_buffers){.env = env, .memory = env->alloc_buffer(env, count * size)};
	if (buffers->memory == NULL) {
		return -ENOMEM;
	}
	while (count-- > 0) {
		tt_buffers_put(buffers, buffers->memory + count * size);
	}
	return 0;
}

static inline void
tt_buffers_fini(struct tt_buffers *buffers)
{
	if (buffers->memory != NULL) {
		buffers->env->free_buffer(buffers->env, buffers->memory);
	}
}

#endif
