/* SPDX-License-Identifier: BSD-3-Clause */

#include "util/programs.h"

static const char *g_rpc_command = "rpc.py";

bool
tt_program_beside(const char *name, char path[PATH_MAX])
{
	char self[PATH_MAX] = {0};
	char *slash;

	if (readlink("/proc/self/exe", self, sizeof(self) - 1) < 0 ||
	    (slash = strrchr(self, '/')) == NULL) {
		return false;
	}
	*slash = '\0';
	return snprintf(path, PATH_MAX, "%s/%s", self, name) < PATH_MAX && access(path, X_OK) == 0;
}

/* At the start, so that a thread that serves I/O never waits for a file system. */
static void __attribute__((constructor)) find_rpc_command(void)
{
	char path[PATH_MAX];

	if (tt_program_beside("tt_rpc", path)) {
		g_rpc_command = "tt_rpc";
	}
}

const char *
tt_rpc_command(void)
{
	return g_rpc_command;
}
