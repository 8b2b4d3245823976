/* SPDX-License-Identifier: BSD-3-Clause */

#include "guard/evidence.h"

/* docs/detection.md has the rules, and docs/performance.md the margins of these thresholds. */
#define CIPHERED_BYTES (8 * TT_MIB)
#define PATTERN_BYTES (24 * TT_MIB)
#define FLOOD_BYTES (32 * TT_MIB)
/* Every period that ends now is tried, up to this long, so earlier work cannot dilute an attack. */
#define WINDOW_SECONDS 120U
/* A pause of up to this long does not divide an episode. */
#define PAUSE_SECONDS 60U
/* A copy this large may have pushed its own first reads out of the set of reads. */
#define LONG_COPY_BYTES (256 * TT_MIB)
#define COPY_STEP_SECONDS 10U

struct tt_second *
tt_evidence_at(struct tt_evidence *evidence, uint64_t second)
{
	struct tt_second *entry = &evidence->seconds[second % TT_EVIDENCE_SECONDS];

	/* Numbered from 1, so that zeroed memory is no second. */
	if (entry->number != second + 1) {
		*entry = (struct tt_second){
			.number = second + 1,
			.origin = TT_NO_ORIGIN,
			.doomed_read_time = UINT64_MAX,
		};
	}
	return entry;
}

bool
tt_second_is_torrent(const struct tt_second *second)
{
	return second->random >= TT_MIB && second->random * 8 >= second->written * 7;
}

/* The rules count in ages: seconds before the one that has just ended. */
struct trial {
	const struct tt_evidence *evidence;
	const struct tt_circumstances *now;
	uint32_t ages;
	struct tt_judgement *verdict;
};

static const struct tt_second *
at_age(const struct trial *trial, uint32_t age)
{
	static const struct tt_second idle;
	uint64_t second = trial->now->second - age;
	const struct tt_second *entry = &trial->evidence->seconds[second % TT_EVIDENCE_SECONDS];

	return age < trial->ages && entry->number == second + 1 ? entry : &idle;
}

static void
accumulate(struct tt_second *sum, const struct tt_second *second)
{
	sum->read += second->read;
	sum->written += second->written;
	sum->random += second->random;
	sum->rewritten += second->rewritten;
	sum->ciphered += second->ciphered;
	sum->scrambled += second->scrambled;
	sum->doomed += second->doomed;
}

static struct tt_second
sum_ages(const struct trial *trial, uint32_t newest, uint32_t oldest)
{
	struct tt_second sum = {0};

	for (uint32_t age = newest; age <= oldest; age++) {
		accumulate(&sum, at_age(trial, age));
	}
	return sum;
}

static double
mib(uint64_t bytes)
{
	return (double)bytes / TT_MIB;
}

static void
widen(struct tt_origin *origin, const struct tt_origin *other)
{
	origin->read_time = spdk_min(origin->read_time, other->read_time);
	if (other->before.seq < origin->before.seq) {
		origin->before = other->before;
	}
}

/*
 * A trace of damage amid ordinary writing is left out, unless it came within 2 s of its read: a
 * clean point that is too early loses the user's last work.
 */
static bool
shows_damage(const struct tt_second *second)
{
	uint64_t damage = spdk_max(second->ciphered, second->scrambled);

	if (second->ciphered != 0 && second->origin.read_time / TT_SEC + 2 >= second->number) {
		return true;
	}
	return damage != 0 && (damage * 8 >= second->random || damage >= TT_MIB);
}

/* Follows the damage back from the period that met a rule, to where the attack was still slow. */
static void
trace_back(const struct trial *trial, uint32_t oldest, bool is_flood)
{
	for (uint32_t age = 0; age < trial->ages && age <= oldest + PAUSE_SECONDS; age++) {
		const struct tt_second *second = at_age(trial, age);

		if (shows_damage(second) ||
		    (is_flood && (second->scrambled != 0 || tt_second_is_torrent(second)))) {
			widen(&trial->verdict->origin, &second->origin);
			oldest = spdk_max(oldest, age);
		}
	}
}

/* Archivers and downloads write random data too, but mostly to other places than they read. */
static bool
is_encryption(const struct trial *trial, const struct tt_second *sum, uint32_t seconds)
{
	if (sum->ciphered < CIPHERED_BYTES || sum->ciphered * 3 < sum->random * 2 ||
	    sum->ciphered * 2 < sum->rewritten) {
		return false;
	}
	snprintf(trial->verdict->reason, TT_REASON_SIZE,
		 "in %u s, %.1f MiB was overwritten soon after being read, %.1f MiB of it with "
		 "random-looking data",
		 seconds, mib(sum->rewritten), mib(sum->ciphered));
	return true;
}

static bool
is_rewriting(const struct trial *trial, const struct tt_second *sum, uint32_t seconds)
{
	if (sum->ciphered < PATTERN_BYTES || sum->ciphered * 2 < sum->written) {
		return false;
	}
	snprintf(trial->verdict->reason, TT_REASON_SIZE,
		 "in %u s, %.1f MiB of the %.1f MiB written replaced data that had just been read. "
		 "This volume's writes always look random, so only the pattern was judged",
		 seconds, mib(sum->rewritten), mib(sum->written));
	return true;
}

static bool
finds_overwriting(const struct trial *trial)
{
	struct tt_second sum = {0};

	for (uint32_t age = 0; age < WINDOW_SECONDS; age++) {
		accumulate(&sum, at_age(trial, age));
		if (trial->now->is_entropy_telling ? is_encryption(trial, &sum, age + 1) :
						     is_rewriting(trial, &sum, age + 1)) {
			trace_back(trial, age, false);
			return true;
		}
	}
	return false;
}

/* A new video may land on deleted files, so only the loss of most known data counts. */
static bool
finds_flood(const struct trial *trial)
{
	struct tt_second sum = {0};

	if (at_age(trial, 0)->scrambled == 0) {
		return false;
	}
	for (uint32_t age = 0; age < trial->ages; age++) {
		accumulate(&sum, at_age(trial, age));
		if (sum.scrambled >= spdk_max(FLOOD_BYTES, trial->now->plain) &&
		    sum.random * 4 >= sum.written * 3) {
			snprintf(trial->verdict->reason, TT_REASON_SIZE,
				 "in %u s, %.1f MiB of random-looking data was written, %.1f MiB "
				 "of it over data that was not random",
				 age + 1, mib(sum.random), mib(sum.scrambled));
			trace_back(trial, age, true);
			return true;
		}
	}
	return false;
}

/* Returns the age at which reading and writing as much random data began. */
static uint32_t
start_of_copying(const struct trial *trial, uint32_t oldest)
{
	for (uint32_t age = oldest; age < trial->ages && age <= oldest + PAUSE_SECONDS;
	     age += COPY_STEP_SECONDS) {
		struct tt_second step = sum_ages(trial, age + 1, age + COPY_STEP_SECONDS);

		if (step.read >= CIPHERED_BYTES &&
		    sum_ages(trial, tt_sub_or_zero(age, PAUSE_SECONDS), age + COPY_STEP_SECONDS)
				    .random >= step.read / 2) {
			oldest = age + COPY_STEP_SECONDS;
		}
	}
	return spdk_min(oldest, trial->ages - 1);
}

/* Judges one spell of reading data that has since been trimmed. */
static bool
is_copy(const struct trial *trial, uint32_t newest, uint32_t oldest)
{
	struct tt_second during = sum_ages(trial, newest, oldest);
	struct tt_second all =
		sum_ages(trial, tt_sub_or_zero(newest, TT_RECENT_READ_SECONDS), oldest);
	/* Later copies may reuse the blocks of earlier originals, which then escape the trim. */
	uint64_t lost = all.doomed + all.ciphered;
	uint64_t enough = trial->now->is_entropy_telling ? CIPHERED_BYTES : PATTERN_BYTES;
	struct tt_origin *origin = &trial->verdict->origin;

	if (lost < enough || all.doomed < enough / 4 || all.random * 3 < lost * 2 ||
	    during.random > lost * 4) {
		return false;
	}
	snprintf(trial->verdict->reason, TT_REASON_SIZE,
		 "%.1f MiB was read and later trimmed, and %.1f MiB of random-looking data was "
		 "written meanwhile, starting %u s before this alert",
		 mib(all.doomed), mib(all.random), oldest + 1);
	origin->read_time = at_age(trial, oldest)->doomed_read_time;
	if (lost >= LONG_COPY_BYTES) {
		uint32_t start = start_of_copying(trial, oldest);

		if (start > oldest) {
			oldest = start;
			origin->read_time = (trial->now->second - start) * TT_SEC;
		}
	}
	trace_back(trial, oldest, false);
	return true;
}

/* Oldest spell first, for the earliest clean point. */
static bool
finds_copy(const struct trial *trial)
{
	uint32_t newest = 0, oldest = 0;
	bool in_spell = false;

	if (!trial->now->has_trimmed_read_data) {
		return false;
	}
	for (uint32_t age = trial->ages; age-- > 0;) {
		if (at_age(trial, age)->doomed == 0) {
			continue;
		}
		if (in_spell && newest - age > PAUSE_SECONDS) {
			if (is_copy(trial, newest, oldest)) {
				return true;
			}
			in_spell = false;
		}
		oldest = in_spell ? oldest : age;
		newest = age;
		in_spell = true;
	}
	return in_spell && is_copy(trial, newest, oldest);
}

bool
tt_evidence_judge(const struct tt_evidence *evidence, const struct tt_circumstances *now,
		  struct tt_judgement *verdict)
{
	const struct trial trial = {
		.evidence = evidence,
		.now = now,
		.ages = spdk_min(tt_sub_or_zero(now->second + 1, evidence->first_second),
				 TT_EVIDENCE_SECONDS),
		.verdict = verdict,
	};

	verdict->origin = TT_NO_ORIGIN;
	return finds_copy(&trial) || finds_overwriting(&trial) || finds_flood(&trial);
}
