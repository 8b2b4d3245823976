/* SPDX-License-Identifier: BSD-3-Clause */

#include "space/followers.h"

#include "records/outbound_records.h"
#include "space/space.h"

struct tt_point
tt_followers_limit(const struct tt_volume *volume, struct tt_point point)
{
	for (uint32_t i = 0; i < volume->outbound.follower_count; i++) {
		const struct tt_follower *follower = &volume->outbound.followers[i];

		point = follower->point.seq < point.seq ? follower->point : point;
	}
	return point;
}

bool
tt_volume_changed_since(const struct tt_volume *volume, uint64_t seq)
{
	if (volume->replica.is_replica) {
		return volume->replica.last.point.seq > seq;
	}
	return volume->last_change.seq > seq ||
	       volume->sizes[volume->size_count - 1].point.seq > seq;
}

uint64_t
tt_follower_lag(const struct tt_volume *volume, const struct tt_follower *follower)
{
	int64_t wall = tt_clock_wall(&volume->history->clock, volume->history->now);

	return tt_volume_changed_since(volume, follower->position) ?
		       spdk_max(wall - follower->as_of, 0) :
		       0;
}

bool
tt_follower_is_overrun(const struct tt_volume *volume, const struct tt_follower *follower)
{
	return follower->position != 0 && follower->position < volume->window_start.seq &&
	       tt_volume_changed_since(volume, follower->position);
}

bool
tt_transfers_keep_any(const struct tt_space *space, const struct tt_volume *owner)
{
	const struct tt_volume *volume;

	TT_FOREACH_PAYER(volume, space, owner) {
		const struct tt_pins *pins = &volume->pins;

		for (uint32_t i = 0;
		     i < pins->count && pins->entries[i].point.seq < volume->window_start.seq;
		     i++) {
			if (pins->entries[i].kind == TT_PIN_TRANSFER) {
				return true;
			}
		}
	}
	return false;
}

bool
tt_transfers_encode_yield(struct tt_space *space, struct tt_encoder *out)
{
	const struct tt_volume *volume;
	uint32_t count = 0;

	TAILQ_FOREACH(volume, &space->history->volumes, link) {
		struct tt_tenant *tenant = &space->tenants[volume->id];

		if (tenant->yields_transfers && count < TT_MAX_GROUP_VOLUMES) {
			if (count++ == 0) {
				tt_encode_transfer(out, "", 0);
			}
			tt_encode_transfer_entry(out, volume, (struct tt_point){0});
		}
		tenant->yields_transfers = false;
	}
	return count > 0;
}
