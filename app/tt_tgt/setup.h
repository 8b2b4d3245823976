/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The target's part in the saved setup. timekits reads and writes the files. The target only tells
 * it where they are, and runs "timekits resume" once it has started.
 */

#ifndef TT_TGT_SETUP_H
#define TT_TGT_SETUP_H

/* These make the folder if it is missing. On failure they print why, and return a negative errno.
 */
int setup_use_state(const char *folder);
int setup_use_sockets(const char *folder);

/* Does nothing without a folder for the state. */
void setup_resume(const char *rpc_socket);

#endif
