/* SPDX-License-Identifier: BSD-3-Clause */

#include "util/env.h"

#define LINES_PER_MINUTE 3U

int
tt_fail(struct tt_error *error, int code, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(error->message, sizeof(error->message), format, args);
	va_end(args);
	error->code = code;
	return code;
}

void
tt_log(struct tt_env *env, enum spdk_log_level level, const char *format, ...)
{
	char message[TT_MESSAGE_SIZE];
	va_list args;

	va_start(args, format);
	vsnprintf(message, sizeof(message), format, args);
	va_end(args);
	env->log(env, level, message);
}

void
tt_log_sparingly(struct tt_env *env, struct tt_log_limit *limit, const char *format, ...)
{
	uint64_t minute = env->monotonic_clock(env) / (60 * TT_SEC), line;
	char message[TT_MESSAGE_SIZE];
	va_list args;

	if (__atomic_exchange_n(&limit->minute, minute, __ATOMIC_RELAXED) != minute) {
		__atomic_store_n(&limit->lines, 0, __ATOMIC_RELAXED);
	}
	line = __atomic_add_fetch(&limit->lines, 1, __ATOMIC_RELAXED);
	if (line <= LINES_PER_MINUTE) {
		va_start(args, format);
		vsnprintf(message, sizeof(message), format, args);
		va_end(args);
		tt_log(env, SPDK_LOG_ERROR, "%s%s", message,
		       line < LINES_PER_MINUTE ? "" :
						 ". No more of these are logged in this minute");
	}
}

void *
tt_or_abort(void *memory)
{
	if (memory == NULL) {
		SPDK_ERRLOG("The host is out of memory. Lower max_memory_mib, or add RAM.\n");
		abort();
	}
	return memory;
}

void *
tt_must_alloc(size_t size)
{
	return tt_or_abort(calloc(1, size));
}

void *
tt_must_map(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	/* One huge page would make the tables of many volumes resident at once. */
	madvise(tt_or_abort(memory == MAP_FAILED ? NULL : memory), size, MADV_NOHUGEPAGE);
	return memory;
}

void *
tt_must_grow(void *array, size_t count, size_t size)
{
	/* The room doubles whenever the count reaches a power of two. */
	if ((count & (count - 1)) != 0) {
		return array;
	}
	return tt_or_abort(realloc(array, spdk_max(2 * count, 1U) * size));
}

const char *
tt_printable(char shown[TT_PRINTABLE_SIZE], const char *text)
{
	size_t length = strnlen(text, TT_PRINTABLE_SIZE - 1);

	/* Half a UTF-8 character would make a JSON reply invalid. */
	while (length > 0 && ((uint8_t)text[length] & 0xc0) == 0x80) {
		length--;
	}
	memcpy(shown, text, length);
	shown[length] = '\0';
	for (uint8_t *byte = (uint8_t *)shown; *byte != '\0'; byte++) {
		if (byte[0] == 0xc2 && byte[1] >= 0x80 && byte[1] < 0xa0) {
			byte[0] = byte[1] = '?';
		} else if (*byte < 0x20 || *byte == 0x7f) {
			*byte = '?';
		}
	}
	return shown;
}
