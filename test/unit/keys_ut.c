/* SPDX-License-Identifier: BSD-3-Clause */

/* What history_key leaves on the disk, and what works with the key, without it and with another. */

#include "streams.h"

#include "engine/stats.h"
#include "ops/provision.h"
#include "ops/purge.h"
#include "sim/world.h"

#define PAGES 64U
#define DEADLINE 6U

static int
set_key(const char *name)
{
	struct tt_set_policy request = {.key.name = name};

	return RUN_TASK(&g_tt_set_policy, &request);
}

static void
set_up_store(bool packs)
{
	struct tt_blueprint blueprint = small_store();

	blueprint.policy.values[TT_DELTA] = packs;
	blueprint.policy.values[TT_SANITIZE_DEADLINE_SEC] = DEADLINE;
	set_up(&blueprint);
}

/* Even pages are like their other generations, and so get packed. Odd ones are not. */
static const uint8_t *
secret(uint64_t page, uint32_t generation)
{
	static uint64_t words[PAGE / sizeof(uint64_t)];
	struct tt_random own = {page << 8 | (generation + 1)}, common = {page << 8};

	for (size_t i = 0; i < SPDK_COUNTOF(words); i++) {
		words[i] = tt_random(page % 2 == 1 || i < 4 ? &own : &common);
	}
	return (const uint8_t *)words;
}

static uint64_t
write_secrets(uint32_t generation)
{
	for (uint64_t page = 0; page < PAGES; page++) {
		CU_ASSERT_EQUAL(write_page(page, secret(page, generation)), 0);
	}
	flush();
	return newest();
}

static bool
has_secrets(uint64_t seq, uint32_t generation)
{
	uint8_t bytes[PAGE];
	bool has_all = true;

	for (uint64_t page = 0; page < PAGES; page++) {
		has_all &= read_bytes(page, seq, bytes) == 0 &&
			   memcmp(bytes, secret(page, generation), PAGE) == 0;
	}
	return has_all;
}

static bool
is_on_disk(const void *bytes, size_t size)
{
	return memmem(g_machine.disk.durable, g_machine.disk.media.size, bytes, size) != NULL;
}

/* Of the first few pages: how many are on the disk, or have their CRCs there. */
static uint32_t
traces(uint32_t generation, bool of_crcs)
{
	uint32_t count = 0;

	for (uint64_t page = 0; page < 4; page++) {
		uint32_t crc = htole32(tt_crc(secret(page, generation), PAGE));

		count += of_crcs ? is_on_disk(&crc, sizeof(crc)) :
				   is_on_disk(secret(page, generation), 32);
	}
	return count;
}

static struct tt_stats g_stats;

static struct tt_encryption_stats
encryption(void)
{
	memset(&g_stats, 0, sizeof(g_stats));
	CU_ASSERT_EQUAL(RUN_TASK(&g_tt_stats, &g_stats), 0);
	return g_stats.encryption;
}

static void
assert_settled(void)
{
	live_for(2 * DEADLINE);
	CU_ASSERT(encryption().is_settled);
	CU_ASSERT(tt_sim_is_wiped(&g_machine));
	CU_ASSERT_PTR_NULL(tt_sim_find_plain_past(&g_machine));
}

/* Returns the seq of generation 0, which is encrypted. The present is generation 1. */
static uint64_t
set_up_past(void)
{
	uint64_t past;

	set_up_store(true);
	CU_ASSERT_EQUAL(set_key("first"), 0);
	past = write_secrets(0);
	write_secrets(1);
	live_for(DEADLINE);
	return past;
}

static void
restart_with(enum tt_key_state keyring)
{
	g_machine.keyring = keyring;
	CU_ASSERT_EQUAL_FATAL(restart(true), 0);
}

static int
clone_at(const char *name, uint64_t seq)
{
	struct tt_new_volume request = {.is_clone = true, .at = when_seq(seq)};

	snprintf(request.info.name, TT_NAME_SIZE, "%s", name);
	request.info.uuid.u.raw[0] = name[0];
	return RUN_TASK(&g_tt_new_volume, &request);
}

static void
data_and_checksums_go_by_their_deadlines(void)
{
	for (int packs = 0; packs < 2; packs++) {
		uint64_t past;

		set_up_store(packs);
		CU_ASSERT_EQUAL(set_key("first"), 0);
		live_for(1);
		past = write_secrets(0);
		write_secrets(1);
		CU_ASSERT(traces(0, false) == 4 && traces(0, true) == 4);
		CU_ASSERT(!encryption().is_settled);
		live_for(DEADLINE);
		CU_ASSERT_EQUAL(traces(0, false), 0);
		live_for(DEADLINE);
		CU_ASSERT_EQUAL(traces(0, true), 0);
		assert_settled();
		CU_ASSERT_EQUAL(traces(1, false), 4);
		CU_ASSERT_EQUAL(content_at(0, past).form, packs ? TT_PACKED : TT_CIPHERTEXT);
		CU_ASSERT_EQUAL(content_at(1, past).form, TT_CIPHERTEXT);
		CU_ASSERT(!is_on_disk(g_machine.history->store.key.data_key, TT_GCM_KEY_SIZE));
		restart_with(TT_KEY_LOADED);
		CU_ASSERT(has_secrets(past, 0) && has_secrets(TT_LIVE, 1));
		tear_down();
	}
}

static void
a_first_key_covers_what_was_packed_and_scrubbed_before(void)
{
	uint64_t past;

	set_up_store(true);
	set_policy(TT_SANITIZE, TT_SANITIZE_PERIODIC);
	past = write_secrets(0);
	write_secrets(1);
	live_for(DEADLINE);
	CU_ASSERT_EQUAL(content_at(0, past).form, TT_PACKED);
	CU_ASSERT_EQUAL(set_key("first"), 0);
	assert_settled();
	CU_ASSERT_EQUAL(encryption().encrypted_versions, PAGES);
	CU_ASSERT(traces(0, false) + traces(0, true) == 0 && has_secrets(past, 0));
	tear_down();
}

static void
without_the_right_key_only_the_encrypted_past_is_refused(void)
{
	for (enum tt_key_state keyring = TT_KEY_MISSING; keyring <= TT_KEY_WRONG; keyring++) {
		uint64_t past = set_up_past(), recent = newest();
		struct tt_pinning view = {.at = when_seq(past)};
		uint8_t bytes[PAGE];

		restart_with(keyring);
		CU_ASSERT(encryption().state == keyring && has_secrets(TT_LIVE, 1));
		write_secrets(2);
		live_for(DEADLINE);
		CU_ASSERT(encryption().plain_pages == PAGES && has_secrets(recent, 1));
		for (uint64_t page = 0; page < 2; page++) {
			CU_ASSERT_EQUAL(read_bytes(page, past, bytes), -ENOKEY);
			ASSERT_MENTIONS(g_machine.last_log, "'first'");
		}
		CU_ASSERT_EQUAL(RUN_TASK(&g_tt_pin, &view), -ENOKEY);
		CU_ASSERT_EQUAL(clone_at("copy", past), -ENOKEY);
		CU_ASSERT_EQUAL(set_key("second"), -ENOKEY);
		CU_ASSERT_EQUAL(roll_back_all(past), -ENOKEY);
		ASSERT_MENTIONS(g_error.message, "'first'");
		CU_ASSERT_EQUAL(g_machine.history->store.suspects.read_errors, 0);
		CU_ASSERT_EQUAL(roll_back_all(recent), 0);

		g_machine.keyring = TT_KEY_LOADED;
		live_for(DEADLINE);
		assert_settled();
		CU_ASSERT(traces(2, false) == 0 && has_secrets(past, 0) && has_secrets(TT_LIVE, 1));
		tear_down();
	}
}

static void
what_a_rollback_or_a_clone_revives_needs_no_key(void)
{
	uint64_t past = set_up_past();

	CU_ASSERT_EQUAL(clone_at("copy", past), 0);
	CU_ASSERT_EQUAL(roll_back_all(past), 0);
	live_for(DEADLINE);
	assert_settled();
	restart_with(TT_KEY_MISSING);
	CU_ASSERT(traces(1, false) == 0 && has_secrets(TT_LIVE, 0));
	g_volume = volume_named("copy");
	CU_ASSERT(has_secrets(TT_LIVE, 0));
	tear_down();
}

/* A few pages are listed in the rollback's record, and all of them make a bulk change. */
static void
the_statistics_say_for_how_long_a_rollback_needs_the_key(void)
{
	for (int is_bulk = 0; is_bulk < 2; is_bulk++) {
		uint64_t past = set_up_past();
		uint8_t bytes[PAGE];

		assert_settled();
		CU_ASSERT(!encryption().present_needs_key);
		g_machine.env.limits.listed_pages = is_bulk ? 4 : 2 * PAGES;
		tt_pause(&g_machine.history->store.pauses, TT_PAUSE_CLOSING);
		CU_ASSERT_EQUAL(roll_back_all(past), 0);
		CU_ASSERT(encryption().present_needs_key);
		restart_with(TT_KEY_MISSING);
		CU_ASSERT(encryption().present_needs_key);
		live_for(DEADLINE);
		CU_ASSERT(encryption().present_needs_key && !encryption().is_settled);
		CU_ASSERT_EQUAL(read_bytes(1, TT_LIVE, bytes), -ENOKEY);
		ASSERT_MENTIONS(g_stats.warnings[1], "not decrypted yet");

		g_machine.keyring = TT_KEY_LOADED;
		for (uint32_t i = 0; i < 2 * DEADLINE && encryption().present_needs_key; i++) {
			live_for(1);
		}
		restart_with(TT_KEY_MISSING);
		CU_ASSERT(!encryption().present_needs_key && has_secrets(TT_LIVE, 0));
		tear_down();
	}
}

static void
a_shared_page_is_encrypted_once_no_present_has_it(void)
{
	uint64_t past;

	set_up_store(true);
	set_key("first");
	write_secrets(0);
	CU_ASSERT_EQUAL(clone_at("copy", newest()), 0);
	past = newest();
	write_secrets(1);
	assert_settled();
	CU_ASSERT(traces(0, false) == 4 && encryption().encrypted_versions == 0);
	g_volume = volume_named("copy");
	CU_ASSERT_EQUAL(trim_pages(0, PAGES), 0);
	assert_settled();
	CU_ASSERT(traces(0, false) + traces(0, true) == 0 && has_secrets(past, 0));
	g_volume = NULL;
	CU_ASSERT(has_secrets(past, 0));
	tear_down();
}

/* Adding this, the CRC's polynomial, anywhere leaves the CRC as it was. */
static const uint8_t g_forgery[] = {0xf1, 0x76, 0xec, 0x05, 0x01};

static void
a_ciphertext_that_was_altered_is_damage_even_with_the_same_crc(void)
{
	uint64_t past = set_up_past();
	uint8_t bytes[PAGE];

	for (uint64_t page = 0; page < 2; page++) {
		uint8_t *stored =
			g_machine.disk.visible + offset_of_content(content_at(page, past).id);
		uint32_t crc = tt_crc(stored, PAGE);

		for (size_t i = 0; i < sizeof(g_forgery); i++) {
			stored[PAGE - 8 + i] ^= g_forgery[i];
		}
		CU_ASSERT_EQUAL(tt_crc(stored, PAGE), crc);
		CU_ASSERT_EQUAL(read_bytes(page, past, bytes), -EIO);
		ASSERT_MENTIONS(g_machine.last_log, "has been altered");
	}
	CU_ASSERT(read_bytes(3, past, bytes) == 0 && has_secrets(TT_LIVE, 1));
	tear_down();
}

static void
a_rotation_rewrites_no_data_and_leaves_nothing_for_the_old_key(void)
{
	uint64_t past = set_up_past(), id = content_at(1, past).id;
	struct tt_wrapped_key old = g_machine.history->store.super.key;

	CU_ASSERT(is_on_disk(old.box, sizeof(old.box)));
	CU_ASSERT_EQUAL(set_key("second"), 0);
	CU_ASSERT(!is_on_disk(old.box, sizeof(old.box)));
	restart_with(TT_KEY_LOADED);
	CU_ASSERT_STRING_EQUAL(encryption().key, "second");
	CU_ASSERT(content_at(1, past).id == id && has_secrets(past, 0));
	tear_down();
}

static void
a_lock_forbids_every_change_of_the_key(void)
{
	uint64_t past = set_up_past();

	lock_store(100);
	CU_ASSERT_EQUAL(set_key(""), -EPERM);
	CU_ASSERT_EQUAL(set_key("second"), -EPERM);
	CU_ASSERT_EQUAL(set_key("first"), 0);
	g_machine.keyring = TT_KEY_WRONG;
	CU_ASSERT_EQUAL(set_key("first"), -EPERM);
	g_machine.keyring = TT_KEY_LOADED;
	let_pass(101 * TT_SEC);
	CU_ASSERT_EQUAL(set_key(""), 0);
	write_secrets(2);
	live_for(DEADLINE);
	restart_with(TT_KEY_LOADED);
	CU_ASSERT(traces(1, false) > 0 && has_secrets(past, 0));
	lock_store(100);
	CU_ASSERT_EQUAL(set_key("second"), -EPERM);
	tear_down();
}

static void
a_purge_is_the_way_out_of_a_lost_key(void)
{
	struct tt_purge purge = {.length = (uint64_t)PAGES * PAGE};
	uint64_t past;

	set_up_past();
	restart_with(TT_KEY_WRONG);
	CU_ASSERT_EQUAL(RUN_TASK(&g_tt_purge, &purge), 0);
	CU_ASSERT(purge.is_scrubbed && purge.versions == PAGES);
	free(purge.snapshots);
	CU_ASSERT_EQUAL(set_key("second"), 0);
	past = newest();
	write_secrets(2);
	assert_settled();
	restart_with(TT_KEY_WRONG);
	CU_ASSERT(traces(1, false) == 0 && has_secrets(past, 1));
	tear_down();
}

static void
so_it_is_if_the_present_needs_that_key_once_it_is_overwritten(void)
{
	struct tt_purge purge = {.length = (uint64_t)PAGES * PAGE};

	CU_ASSERT_EQUAL(roll_back_all(set_up_past()), 0);
	restart_with(TT_KEY_WRONG);
	live_for(DEADLINE);
	CU_ASSERT(encryption().present_needs_key);
	write_secrets(2);
	CU_ASSERT_EQUAL(RUN_TASK(&g_tt_purge, &purge), 0);
	free(purge.snapshots);
	CU_ASSERT(purge.is_scrubbed && encryption().encrypted_versions == 0);
	CU_ASSERT_EQUAL(set_key("second"), 0);
	CU_ASSERT(has_secrets(TT_LIVE, 2));
	tear_down();
}

/* Two copies of a base that go on apart give the same seq to different data. */
static void
copies_of_a_base_share_no_nonce(void)
{
	uint64_t salts[2];
	uint8_t *copy;

	set_up_store(true);
	set_key("first");
	CU_ASSERT_EQUAL(tt_sim_unload(&g_machine), 0);
	copy = memcpy(tt_must_alloc(g_machine.disk.media.size), g_machine.disk.durable,
		      g_machine.disk.media.size);
	for (uint32_t i = 0; i < 2; i++) {
		uint64_t past;

		memcpy(g_machine.disk.durable, copy, g_machine.disk.media.size);
		memcpy(g_machine.disk.visible, copy, g_machine.disk.media.size);
		CU_ASSERT_EQUAL_FATAL(tt_sim_load(&g_machine), 0);
		past = write_secrets(i);
		write_secrets(2);
		live_for(DEADLINE);
		salts[i] = content_at(1, past).flags;
		CU_ASSERT_EQUAL(tt_sim_unload(&g_machine), 0);
	}
	CU_ASSERT_NOT_EQUAL(salts[0], salts[1]);
	free(copy);
	tear_down();
}

static void
a_full_store_is_encrypted_and_still_rolls_back(void)
{
	uint64_t past;
	uint32_t count = 0;

	set_up_store(false);
	past = write_secrets(0);
	while (write_page(count % 1024, secret(1, 100)) == 0) {
		count++;
	}
	CU_ASSERT_EQUAL(set_key("first"), 0);
	live_for(DEADLINE);
	assert_settled();
	CU_ASSERT(traces(0, false) == 0 && encryption().encrypted_versions > 1024);
	CU_ASSERT_EQUAL(roll_back_all(past), 0);
	CU_ASSERT(has_secrets(TT_LIVE, 0));
	CU_ASSERT_EQUAL(write_pages(PAGES, 1, 7), 0);
	tear_down();
}

/* One page, copied all over and then trimmed, would become a ciphertext for each copy. */
static void
copies_are_not_encrypted_past_a_quota(void)
{
	set_up_store(false);
	set_key("first");
	CU_ASSERT_EQUAL(set_quota(1), 0);
	write_page(0, secret(1, 0));
	for (uint64_t pages = 1; pages < 1024; pages *= 2) {
		CU_ASSERT_EQUAL(copy_bytes(0, pages * PAGE, pages * PAGE), 0);
	}
	CU_ASSERT_EQUAL(trim_pages(0, 1024), 0);
	live_for(2 * DEADLINE);
	CU_ASSERT(data_pages() <= TT_MIB / PAGE);
	CU_ASSERT(encryption().plain_pages == 1 && !encryption().is_settled);
	CU_ASSERT_EQUAL(set_quota(8), 0);
	assert_settled();
	CU_ASSERT_EQUAL(encryption().encrypted_versions, 1024);
	tear_down();
}

static void
a_replica_in_the_middle_of_a_change_needs_no_key(void)
{
	struct tt_volume *replica;

	set_up_store(true);
	set_key("first");
	g_machine.env.limits.chunk_pages = 4;
	replica = new_replica("copy");
	write_pages(0, 32, 1);
	CU_ASSERT_EQUAL(replicate(volume(), replica), 0);
	write_pages(0, 32, 2);
	prepare_stream(volume(), replica);
	run_chunks(4);
	live_for(DEADLINE);
	CU_ASSERT(replica->tallies[TT_RAW_ROWS] > 0 && encryption().encrypted_versions == 32);
	restart_with(TT_KEY_MISSING);
	g_volume = volume_named("copy");
	CU_ASSERT_EQUAL(read_page(0, TT_LIVE), 1);
	tear_down();
}

int
main(void)
{
	CU_TestInfo tests[] = {
		TEST(data_and_checksums_go_by_their_deadlines),
		TEST(a_first_key_covers_what_was_packed_and_scrubbed_before),
		TEST(without_the_right_key_only_the_encrypted_past_is_refused),
		TEST(what_a_rollback_or_a_clone_revives_needs_no_key),
		TEST(the_statistics_say_for_how_long_a_rollback_needs_the_key),
		TEST(a_shared_page_is_encrypted_once_no_present_has_it),
		TEST(a_ciphertext_that_was_altered_is_damage_even_with_the_same_crc),
		TEST(a_rotation_rewrites_no_data_and_leaves_nothing_for_the_old_key),
		TEST(a_lock_forbids_every_change_of_the_key),
		TEST(a_purge_is_the_way_out_of_a_lost_key),
		TEST(so_it_is_if_the_present_needs_that_key_once_it_is_overwritten),
		TEST(copies_of_a_base_share_no_nonce),
		TEST(a_full_store_is_encrypted_and_still_rolls_back),
		TEST(copies_are_not_encrypted_past_a_quota),
		TEST(a_replica_in_the_middle_of_a_change_needs_no_key),
		CU_TEST_INFO_NULL,
	};

	return run_suite("keys", tests);
}
