/* SPDX-License-Identifier: BSD-3-Clause */

/* SPDK's NVMe-oF target, with the time-travel module linked in. */

#include "bdev_timetravel.h"

#include "spdk/stdinc.h"

#include "spdk/event.h"
#include "spdk/log.h"

static void
started(void *ctx)
{
	SPDK_NOTICELOG("tt_tgt is ready\n");
}

int
main(int argc, char **argv)
{
	struct spdk_app_opts opts = {};
	int rc;

	spdk_app_opts_init(&opts, sizeof(opts));
	opts.name = "tt_tgt";
	rc = spdk_app_parse_args(argc, argv, &opts, NULL, NULL, NULL, NULL);
	if (rc != SPDK_APP_PARSE_ARGS_SUCCESS) {
		return rc == SPDK_APP_PARSE_ARGS_HELP ? EXIT_SUCCESS : EXIT_FAILURE;
	}

	if (tt_enable_nvme_flush() != 0) {
		SPDK_ERRLOG("Could not make bdev_nvme send flushes\n");
		return EXIT_FAILURE;
	}

	rc = spdk_app_start(&opts, started, NULL);
	spdk_app_fini();
	return rc == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
