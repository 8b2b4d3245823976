/* SPDX-License-Identifier: BSD-3-Clause */

#include "tt_sim/workload.h"

#include "index/clock.h"
#include "tt_sim/payloads.h"

#define SECTOR_SIZE 512U
#define LINE_SIZE 128

static bool
take_number(char **text, uint64_t *number)
{
	*text += strspn(*text, " ");
	if (!isdigit((unsigned char)**text)) {
		return false;
	}
	*number = strtoull(*text, text, 10);
	return true;
}

static bool
take_type(char **text, enum tt_io_type *type)
{
	char letter;

	*text += strspn(*text, " ");
	letter = *(*text)++;
	*type = letter == 'R' ? TT_IO_READ : letter == 'W' ? TT_IO_WRITE : TT_IO_ZERO;
	return letter == 'R' || letter == 'W' || letter == 'T';
}

/* Returns what is wrong with the line, or NULL. */
static const char *
parse(struct tt_request *request, char *line, uint64_t earliest, uint64_t volume_size)
{
	uint64_t entropy = TT_NO_ENTROPY;

	if (!take_number(&line, &request->time) || !take_type(&line, &request->type) ||
	    !take_number(&line, &request->offset) || !take_number(&line, &request->length) ||
	    (take_number(&line, &entropy) && entropy > TT_MAX_ENTROPY) ||
	    line[strspn(line, " \r\n")] != '\0') {
		return "is not MICROSECONDS R|W|T OFFSET LENGTH [ENTROPY up to 1000]";
	}
	request->entropy = entropy;
	if (request->time < earliest || request->time >= TT_MAX_TIME) {
		return "has a time before the last line's, or past the end of a store's clock";
	}
	if (request->length == 0 || (request->offset | request->length) % SECTOR_SIZE != 0) {
		return "is not one or more whole sectors of 512 bytes";
	}
	if (request->length > tt_sub_or_zero(volume_size, request->offset)) {
		return "lies beyond the end of the volume";
	}
	return NULL;
}

int
tt_workload_read(struct tt_workload *workload, FILE *file, uint64_t volume_size,
		 struct tt_error *error)
{
	uint64_t earliest = 0;
	char line[LINE_SIZE];

	*workload = (struct tt_workload){0};
	while (fgets(line, sizeof(line), file) != NULL) {
		struct tt_request request;
		const char *fault = parse(&request, line, earliest, volume_size);

		if (fault != NULL) {
			return tt_fail(error, -EINVAL, "line %zu of the requests %s",
				       workload->count + 1, fault);
		}
		workload->requests =
			tt_must_grow(workload->requests, workload->count, sizeof(request));
		workload->requests[workload->count++] = request;
		earliest = request.time;
	}
	if (ferror(file)) {
		return tt_fail(error, -EIO, "cannot read the requests: %s", strerror(errno));
	}
	return workload->count > 0 ? 0 : tt_fail(error, -EINVAL, "there are no requests");
}

uint64_t
tt_workload_period(const struct tt_workload *workload)
{
	uint64_t last = workload->requests[workload->count - 1].time;

	/* Laps are a mean gap apart, which keeps the rate of requests. */
	return last + last / spdk_max(workload->count - 1, 1U);
}
