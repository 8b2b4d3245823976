/* SPDX-License-Identifier: BSD-3-Clause */

/* Prints what tt_sim found, each as one line of JSON. */

#ifndef TT_SIM_RESULTS_H
#define TT_SIM_RESULTS_H

#include "tt_sim/player.h"

/* The layout and the room of a new store. */
void tt_print_plan(const struct tt_host *host);

void tt_print_progress(uint64_t bytes);

void tt_print_results(const struct tt_player *player);

#endif
