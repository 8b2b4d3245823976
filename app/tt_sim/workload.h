/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * One lap of requests, as timekits prepares it from a trace. Each line is
 * "MICROSECONDS R|W|T OFFSET LENGTH [ENTROPY]", in order of time, with whole sectors in bytes.
 */

#ifndef TT_SIM_WORKLOAD_H
#define TT_SIM_WORKLOAD_H

#include "io/port.h"

struct tt_request {
	uint64_t time;
	uint64_t offset;
	uint64_t length;
	enum tt_io_type type;
	uint16_t entropy;
};

struct tt_workload {
	struct tt_request *requests;
	size_t count;
};

/* Every request must lie within the volume. Free the requests even after a failure. */
int tt_workload_read(struct tt_workload *workload, FILE *file, uint64_t volume_size,
		     struct tt_error *error);

/* From the start of a lap to that of the next; 0 if the requests have no times. */
uint64_t tt_workload_period(const struct tt_workload *workload);

#endif
