/* SPDX-License-Identifier: BSD-3-Clause */

#include "ops/findings.h"

void
tt_findings_add(struct tt_findings *findings, const struct tt_damage *finding)
{
	uint32_t *latest = &findings->latest[finding->is_live];
	struct tt_damage *last = *latest == 0 ? NULL : &findings->entries[*latest - 1];

	++*(finding->is_live ? &findings->live_pages : &findings->past_versions);
	if (last != NULL && strcmp(last->volume, finding->volume) == 0 &&
	    finding->lba >= last->lba &&
	    (findings->bridges_gaps || finding->lba <= last->lba + last->count)) {
		last->versions += finding->versions;
		last->count = finding->lba + finding->count - last->lba;
		last->first_seq = spdk_min(last->first_seq, finding->first_seq);
		last->last_seq = spdk_max(last->last_seq, finding->last_seq);
	} else if (findings->count == findings->limit) {
		findings->has_more = true;
	} else {
		findings->entries =
			tt_must_grow(findings->entries, findings->count, sizeof(*finding));
		findings->entries[findings->count++] = *finding;
		*latest = findings->count;
	}
}
