/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The defence against ransomware, and the other alerts. It watches each volume's I/O, raises and
 * saves alerts, and keeps their snapshots. Which versions outlast the window because a guest had
 * read them is decided further down, in space/guard_window.h.
 */

#ifndef TT_GUARD_GUARD_H
#define TT_GUARD_GUARD_H

#include "guard/alerter.h"
#include "guard/damage_watch.h"
#include "guard/detector.h"
#include "guard/filling_watch.h"
#include "guard/lag_watch.h"
#include "ops/plugin.h"

struct tt_guard {
	struct tt_history *history;
	struct tt_space *space;
	struct tt_tasks *tasks;

	/* By volume id. The first is a copy of the setting, for any thread. */
	bool detects[TT_MAX_VOLUMES];
	struct tt_detector *detectors[TT_MAX_VOLUMES];
	struct tt_sampler samplers[TT_MAX_VOLUMES];

	/* Only records change these. */
	struct tt_alerts alerts;
	struct tt_alerter alerter;
	struct tt_damage_watch damage_watch;
	struct tt_filling_watch filling_watch;
	struct tt_lag_watch lag_watch;
};

extern const struct tt_plugin g_tt_guard_plugin;

#endif
