/* SPDX-License-Identifier: BSD-3-Clause */

/* Recounts the engine's tables from scratch, to find what leaked or was freed twice. */

#ifndef TT_SIM_AUDIT_H
#define TT_SIM_AUDIT_H

#include "history/history.h"

/* NULL if all adds up; else what does not. */
const char *tt_sim_audit(struct tt_history *history);

#endif
