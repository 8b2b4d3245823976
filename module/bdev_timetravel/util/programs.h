/* SPDX-License-Identifier: BSD-3-Clause */

/* The product's other programs. An installation keeps them all in one folder. */

#ifndef TT_UTIL_PROGRAMS_H
#define TT_UTIL_PROGRAMS_H

#include "spdk/stdinc.h"

/* Gives the path of the program of that name beside the running one. False if there is none. */
bool tt_program_beside(const char *name, char path[PATH_MAX]);

/* What a hint tells the operator to run for an RPC: tt_rpc if that is installed, else rpc.py. */
const char *tt_rpc_command(void);

#endif
