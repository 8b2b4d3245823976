/* SPDX-License-Identifier: BSD-3-Clause */

#include "tt_check/typed_point.h"

#include "util/programs.h"

#include <spawn.h>
#include <sys/wait.h>

#define TIMEKITS "timekits"
#define ITS_PREFIX TIMEKITS ": "

/* With no shell, and with both of its outputs on `output`. Returns an errno. */
static int
start_timekits(const char *text, int output, pid_t *pid)
{
	char *words[] = {TIMEKITS, "point", "--", (char *)text, NULL};
	posix_spawn_file_actions_t actions;
	char path[PATH_MAX];
	int rc;

	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
	posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
	rc = posix_spawnp(pid, tt_program_beside(TIMEKITS, path) ? path : TIMEKITS, &actions, NULL,
			  words, environ);
	posix_spawn_file_actions_destroy(&actions);
	return rc;
}

/* Warnings may come before it. Closes the file. */
static void
read_last_line(int fd, char last[TT_MESSAGE_SIZE])
{
	FILE *stream = tt_or_abort(fdopen(fd, "r"));
	char *line = NULL;
	size_t room = 0;

	while (getline(&line, &room, stream) > 0) {
		snprintf(last, TT_MESSAGE_SIZE, "%.*s", (int)strcspn(line, "\n"), line);
	}
	free(line);
	fclose(stream);
}

/* Returns an errno if timekits could not be run. The answer is a point, or why there is none. */
static int
ask_timekits(const char *text, char answer[TT_MESSAGE_SIZE], bool *is_point)
{
	int ends[2], status, rc;
	pid_t pid;

	if (pipe2(ends, O_CLOEXEC) != 0) {
		return errno;
	}
	/* If that signal is ignored, as a parent can arrange, the exit status is lost. */
	signal(SIGCHLD, SIG_DFL);
	rc = start_timekits(text, ends[1], &pid);
	close(ends[1]);
	read_last_line(ends[0], answer);
	*is_point = rc == 0 && waitpid(pid, &status, 0) == pid && status == 0;
	return rc;
}

int
tt_typed_point_parse(struct tt_when *when, const char *option, const char *text,
		     struct tt_error *error)
{
	char answer[TT_MESSAGE_SIZE] = TIMEKITS " ended without an answer";
	struct tt_error strict;
	bool is_point = false;
	size_t skipped;
	int rc;

	if (tt_when_parse(when, option, text, &strict) == 0) {
		return 0;
	}
	rc = ask_timekits(text, answer, &is_point);
	if (rc != 0) {
		return tt_fail(error, -EINVAL,
			       "%s. Other forms need timekits, which cannot be run: %s",
			       strict.message, strerror(rc));
	}
	if (is_point) {
		return tt_when_parse(when, option, answer, error);
	}
	skipped = strncmp(answer, ITS_PREFIX, strlen(ITS_PREFIX)) == 0 ? strlen(ITS_PREFIX) : 0;
	return tt_fail(error, -EINVAL, "%s: %s", option, answer + skipped);
}
