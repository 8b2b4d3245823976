/* SPDX-License-Identifier: BSD-3-Clause */

#include "setup.h"

#include "spdk/stdinc.h"

#include "spdk/env.h"
#include "spdk/log.h"
#include "spdk/rpc.h"
#include "spdk/string.h"

#include <libgen.h>
#include <spawn.h>
#include <sys/file.h>
#include <sys/wait.h>

static char *g_state;
static char *g_sockets;
static bool g_resuming;

static int
refuse(const char *folder, int error, const char *reason)
{
	fprintf(stderr, "tt_tgt cannot use the folder %s: %s\n", folder,
		reason != NULL ? reason : spdk_strerror(error));
	return -error;
}

static int
use_folder(const char *folder, char **absolute)
{
	struct stat status;

	/* A guest's QEMU must get through to its socket, but need not see the others. */
	if ((mkdir(folder, 0711) != 0 && errno != EEXIST) || stat(folder, &status) != 0) {
		return refuse(folder, errno, NULL);
	}
	if (!S_ISDIR(status.st_mode)) {
		return refuse(folder, ENOTDIR, NULL);
	}
	/* Whoever can write there can have a volume served to them. */
	if (status.st_uid != geteuid() || (status.st_mode & S_IWOTH) != 0) {
		return refuse(folder, EPERM, "another user owns it, or anybody can write to it");
	}
	free(*absolute);
	*absolute = realpath(folder, NULL);
	return *absolute != NULL ? 0 : refuse(folder, errno, NULL);
}

int
setup_use_state(const char *folder)
{
	int rc = use_folder(folder, &g_state);
	int fd;

	if (rc != 0) {
		return rc;
	}
	/* It stays open, and so locked, until the target ends. */
	fd = open(g_state, O_RDONLY | O_CLOEXEC);
	if (fd < 0) {
		return refuse(folder, errno, NULL);
	}
	if (flock(fd, LOCK_EX | LOCK_NB) != 0) {
		rc = refuse(folder, errno, errno == EWOULDBLOCK ? "another target has it" : NULL);
		close(fd);
		return rc;
	}
	g_resuming = true;
	return 0;
}

int
setup_use_sockets(const char *folder)
{
	return use_folder(folder, &g_sockets);
}

static int
run_timekits(char *rpc_socket)
{
	char self[PATH_MAX] = {};
	char program[PATH_MAX];
	char *arguments[] = {program, "--socket", rpc_socket, "resume", "--at-start", NULL};
	posix_spawn_file_actions_t actions;
	pid_t child;
	int error;

	if (readlink("/proc/self/exe", self, sizeof(self) - 1) < 0) {
		return -errno;
	}
	snprintf(program, sizeof(program), "%s/timekits", dirname(self));

	/* Or it would keep a killed target's sockets and locks from the next one. */
	posix_spawn_file_actions_init(&actions);
	error = posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
	if (error == 0) {
		error = posix_spawn(&child, program, &actions, NULL, arguments, environ);
	}
	posix_spawn_file_actions_destroy(&actions);

	/* It says by itself what it could not bring back. */
	while (error == 0 && waitpid(child, NULL, 0) < 0 && errno == EINTR) {
	}
	return -error;
}

static void
end_resume(int rc)
{
	if (rc != 0) {
		SPDK_ERRLOG("The saved setup is not served, since the timekits beside this program "
			    "could not be run: %s. Run: timekits resume\n",
			    spdk_strerror(-rc));
	}
	__atomic_store_n(&g_resuming, false, __ATOMIC_RELEASE);
}

static void *
resume(void *rpc_socket)
{
	spdk_unaffinitize_thread();
	end_resume(run_timekits(rpc_socket));
	return NULL;
}

void
setup_resume(const char *rpc_socket)
{
	pthread_t thread;
	int error;

	if (g_state == NULL) {
		return;
	}
	error = pthread_create(&thread, NULL, resume, (void *)rpc_socket);
	if (error == 0) {
		pthread_detach(thread);
	} else {
		end_resume(-error);
	}
}

static void
write_folder(struct spdk_json_write_ctx *w, const char *name, const char *folder)
{
	if (folder != NULL) {
		spdk_json_write_named_string(w, name, folder);
	} else {
		spdk_json_write_named_null(w, name);
	}
}

static void
rpc_timekits_get_setup(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	struct spdk_json_write_ctx *w = spdk_jsonrpc_begin_result(request);

	spdk_json_write_object_begin(w);
	write_folder(w, "state", g_state);
	write_folder(w, "sockets", g_sockets != NULL ? g_sockets : g_state);
	spdk_json_write_named_bool(w, "resuming", __atomic_load_n(&g_resuming, __ATOMIC_ACQUIRE));
	spdk_json_write_object_end(w);
	spdk_jsonrpc_end_result(request, w);
}
SPDK_RPC_REGISTER("timekits_get_setup", rpc_timekits_get_setup, SPDK_RPC_RUNTIME)
