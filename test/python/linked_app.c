/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Somebody else's SPDK application, which test_install.py links against the installed library.
 * It calls nothing in the module unless SEND_FLUSHES is defined: the link flags must be enough.
 */

#include <bdev_timetravel.h>

#include "spdk/event.h"

static void
started(void *ctx)
{
}

int
main(int argc, char **argv)
{
	struct spdk_app_opts opts = {};
	int rc;

	spdk_app_opts_init(&opts, sizeof(opts));
	opts.name = "linked_app";
	if (spdk_app_parse_args(argc, argv, &opts, NULL, NULL, NULL, NULL) !=
	    SPDK_APP_PARSE_ARGS_SUCCESS) {
		return EXIT_FAILURE;
	}
#ifdef SEND_FLUSHES
	if (tt_enable_nvme_flush() != 0) {
		return EXIT_FAILURE;
	}
#endif
	rc = spdk_app_start(&opts, started, NULL);
	spdk_app_fini();
	return rc == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
