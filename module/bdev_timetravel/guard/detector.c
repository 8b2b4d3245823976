/* SPDX-License-Identifier: BSD-3-Clause */

#include "guard/detector.h"

#include "guard/block_set.h"

#include "spdk/assert.h"

#define READ_COUNTERS 32U
#define CACHE_LINE 64U
/* An episode is over after this long without a sign of it. */
#define QUIET_SECONDS 300U
/* The habit is halved after this many seconds with writes, so that it follows a change of use. */
#define HABIT_SECONDS 1200U
#define HABIT_PLAIN_BYTES (256 * TT_KIB)
#define HABIT_PLAIN_SECONDS 3U
/* A file system writes whole blocks. A lone plain sector is a header, outside the encryption. */
#define HABIT_METADATA_BYTES (4 * TT_KIB)
#define HABIT_RANDOM_BYTES (4 * TT_MIB)
/* An unsampled write is taken for plain only after this many plain samples in a row. */
#define PLAIN_STREAK 8U

/* Bytes of some kind of write. */
struct tally {
	uint64_t all;
	uint64_t sampled;
	uint64_t random;
};

struct open_second {
	uint64_t read;
	struct tally written;
	struct tally rewritten;
	struct tally over_plain;
	struct tt_origin origin;
	bool has_trimmed_read_data;
};

/* How much of what the volume is given is plain, going by the samples. */
struct habit {
	uint64_t bytes;
	uint64_t plain_bytes;
	uint32_t seconds;
	uint32_t plain_seconds;
};

struct tt_detector {
	/* Running totals. Each thread has its own, and any beyond these share the first. */
	struct {
		uint64_t bytes;
	} __attribute__((aligned(CACHE_LINE))) read_counters[READ_COUNTERS];
	uint64_t reads_collected;

	tt_point_at_fn point_at;
	void *ctx;
	uint64_t second;
	struct open_second open;
	struct tt_activity unlogged;
	struct habit habit;
	uint32_t plain_streak;
	int64_t plain_bytes;
	/* A guest's cache may hold the copies back until after their originals are trimmed. */
	uint64_t awaits_copies_until;

	bool in_episode;
	uint64_t last_sign;
	bool has_finding;
	struct tt_judgement verdict;

	struct tt_activity_log log;
	struct tt_evidence evidence;
	/* Read, and not changed since. */
	struct tt_block_set reads __attribute__((aligned(CACHE_LINE)));
	/* Holds data that did not look random. */
	struct tt_block_set plain;
};

SPDK_STATIC_ASSERT(sizeof(struct tt_detector) <= TT_MIB, "A store may have 1,024 of these");

struct tt_detector *
tt_detector_create(tt_point_at_fn point_at, void *ctx)
{
	struct tt_detector *detector = tt_must_map(sizeof(*detector));

	detector->point_at = point_at;
	detector->ctx = ctx;
	detector->open.origin = TT_NO_ORIGIN;
	return detector;
}

void
tt_detector_destroy(struct tt_detector *detector)
{
	if (detector != NULL) {
		munmap(detector, sizeof(*detector));
	}
}

void
tt_detector_note_read(struct tt_detector *detector, uint64_t offset, uint64_t length, uint64_t now)
{
	static uint32_t threads;
	static __thread uint32_t thread;

	if (length == 0) {
		return;
	}
	if (thread == 0) {
		thread = __atomic_add_fetch(&threads, 1, __ATOMIC_RELAXED);
	}
	if (thread < READ_COUNTERS) {
		/*
		 * A locked add would wait for the cache miss of the last read's tt_block_set_add().
		 */
		uint64_t *bytes = &detector->read_counters[thread].bytes;

		__atomic_store_n(bytes, __atomic_load_n(bytes, __ATOMIC_RELAXED) + length,
				 __ATOMIC_RELAXED);
	} else {
		__atomic_fetch_add(&detector->read_counters[0].bytes, length, __ATOMIC_RELAXED);
	}
	tt_block_set_add(&detector->reads, offset, length, now);
}

static void
log_activity(struct tt_detector *detector)
{
	struct tt_activity *unlogged = &detector->unlogged;
	uint64_t total = 0;

	for (uint32_t i = 0; i < READ_COUNTERS; i++) {
		total += __atomic_load_n(&detector->read_counters[i].bytes, __ATOMIC_RELAXED);
	}
	unlogged->read = total - detector->reads_collected;
	detector->reads_collected = total;
	detector->open.read += unlogged->read;
	if (unlogged->read != 0 || unlogged->has_changes) {
		tt_activity_add(&detector->log, detector->second * TT_SEC, unlogged);
		*unlogged = (struct tt_activity){0};
	}
}

static void
learn_habit(struct habit *habit, const struct tally *written)
{
	if (written->sampled == 0) {
		return;
	}
	habit->bytes += written->sampled;
	habit->plain_bytes += written->sampled - written->random;
	habit->plain_seconds += written->sampled - written->random >= HABIT_METADATA_BYTES;
	if (++habit->seconds == HABIT_SECONDS) {
		habit->bytes /= 2;
		habit->plain_bytes /= 2;
		habit->seconds /= 2;
		habit->plain_seconds /= 2;
	}
}

/*
 * Even under attack, a file system writes plain metadata every few seconds. An encrypted disk has
 * only the odd update of its header.
 */
static bool
is_entropy_telling(const struct habit *habit)
{
	return habit->plain_bytes >= spdk_max(HABIT_PLAIN_BYTES, habit->bytes / 16) ||
	       habit->plain_seconds >= spdk_max(HABIT_PLAIN_SECONDS, habit->seconds / 8);
}

bool
tt_detector_is_always_random(const struct tt_detector *detector)
{
	return detector->habit.bytes >= HABIT_RANDOM_BYTES && !is_entropy_telling(&detector->habit);
}

static uint64_t
estimate_random(const struct tally *tally)
{
	if (tally->sampled == 0) {
		return 0;
	}
	return (uint64_t)((double)tally->all * (double)tally->random / (double)tally->sampled);
}

static const struct tt_second *
file_evidence(struct tt_detector *detector)
{
	struct tt_second *second = tt_evidence_at(&detector->evidence, detector->second);
	const struct open_second *open = &detector->open;
	const struct tally others = {
		.all = open->written.all - open->rewritten.all,
		.sampled = open->written.sampled - open->rewritten.sampled,
		.random = open->written.random - open->rewritten.random,
	};

	second->read = open->read;
	second->written = open->written.all;
	second->rewritten = open->rewritten.all;
	second->ciphered = estimate_random(&open->rewritten);
	/*
	 * Estimated apart, since bursts are sampled unevenly and a part must not exceed the whole.
	 */
	second->random = second->ciphered + estimate_random(&others);
	second->scrambled = estimate_random(&open->over_plain);
	second->origin = open->origin;
	return second;
}

static void
judge(struct tt_detector *detector, const struct tt_second *second)
{
	const struct tt_circumstances now = {
		.second = detector->second,
		.is_entropy_telling = is_entropy_telling(&detector->habit),
		.has_trimmed_read_data = detector->second < detector->awaits_copies_until,
		.plain = detector->plain_bytes,
	};
	struct tt_judgement verdict;

	if (detector->in_episode && now.second > detector->last_sign + QUIET_SECONDS) {
		detector->in_episode = false;
		detector->evidence.first_second = detector->last_sign + 1;
	}
	if (tt_evidence_judge(&detector->evidence, &now, &verdict)) {
		if (!detector->in_episode && !detector->has_finding) {
			detector->verdict = verdict;
			detector->has_finding = true;
		}
		detector->in_episode = true;
		detector->last_sign = now.second;
	} else if (detector->in_episode && now.is_entropy_telling && tt_second_is_torrent(second)) {
		detector->last_sign = now.second;
	}
}

static void
close_second(struct tt_detector *detector)
{
	const struct open_second *open = &detector->open;

	log_activity(detector);
	learn_habit(&detector->habit, &open->written);
	if (open->written.all != 0 || open->has_trimmed_read_data) {
		judge(detector, file_evidence(detector));
	} else if (open->read != 0) {
		file_evidence(detector);
	}
	detector->open = (struct open_second){.origin = TT_NO_ORIGIN};
}

static inline void
advance(struct tt_detector *detector, uint64_t now)
{
	if (now >= (detector->second + 1) * TT_SEC) {
		close_second(detector);
		detector->second = now / TT_SEC;
	}
}

static void
begin_change(struct tt_detector *detector, struct tt_point before, uint64_t now)
{
	advance(detector, now);
	if (!detector->unlogged.has_changes) {
		detector->unlogged.has_changes = true;
		detector->unlogged.start = before;
	}
}

static void
count(struct tally *tally, uint64_t bytes, enum tt_sampling sample)
{
	tally->all += bytes;
	tally->sampled += sample != TT_NOT_SAMPLED ? bytes : 0;
	tally->random += sample == TT_SAMPLE_RANDOM ? bytes : 0;
}

struct recent_reads {
	uint64_t since;
	uint64_t bytes;
	uint64_t first_time;
};

static void
count_recent_read(void *ctx, uint64_t bytes, uint64_t time)
{
	struct recent_reads *reads = ctx;

	if (time >= reads->since) {
		reads->bytes += bytes;
		reads->first_time = spdk_min(reads->first_time, time);
	}
}

/* Returns how much known plain data the range had. */
static uint64_t
forget_plain(struct tt_detector *detector, uint64_t offset, uint64_t length)
{
	uint64_t bytes = tt_block_set_take(&detector->plain, offset, length, 0, NULL, NULL);

	detector->plain_bytes -= (int64_t)bytes;
	return bytes;
}

/* Returns how much known plain data a write replaced, unless it is taken for plain itself. */
static uint64_t
track_plain(struct tt_detector *detector, uint64_t offset, uint64_t length, enum tt_sampling sample)
{
	if (sample == TT_SAMPLE_RANDOM) {
		detector->plain_streak = 0;
	} else if (sample == TT_SAMPLE_PLAIN && detector->plain_streak < PLAIN_STREAK) {
		detector->plain_streak++;
	}
	if (sample == TT_SAMPLE_PLAIN || detector->plain_streak == PLAIN_STREAK) {
		detector->plain_bytes +=
			tt_block_set_add_for_good(&detector->plain, offset, length);
		return 0;
	}
	return forget_plain(detector, offset, length);
}

void
tt_detector_note_write(struct tt_detector *detector, uint64_t offset, uint64_t length,
		       uint64_t held, enum tt_sampling sample, struct tt_point before, uint64_t now)
{
	struct recent_reads reads = {
		.since = tt_sub_or_zero(now, TT_RECENT_READ_SECONDS * TT_SEC),
		.first_time = UINT64_MAX,
	};
	struct open_second *open = &detector->open;
	struct tt_activity *unlogged = &detector->unlogged;
	uint64_t rewritten, over_plain;

	if (length == 0) {
		return;
	}
	begin_change(detector, before, now);
	held = spdk_min(held, length);
	tt_block_set_take(&detector->reads, offset, length, now, count_recent_read, &reads);
	rewritten = spdk_min(reads.bytes, held);
	over_plain = track_plain(detector, offset, length, sample);

	count(&open->written, length, sample);
	count(&open->rewritten, rewritten, sample);
	count(&open->over_plain, spdk_min(over_plain, held), sample);
	if (held != 0 && sample != TT_SAMPLE_PLAIN) {
		open->origin.read_time = spdk_min(open->origin.read_time, reads.first_time);
		if (before.seq < open->origin.before.seq) {
			open->origin.before = before;
		}
	}
	unlogged->written += length;
	unlogged->overwritten += held;
	unlogged->rewritten += rewritten;
	unlogged->sampled += sample != TT_NOT_SAMPLED ? length : 0;
	unlogged->random += sample == TT_SAMPLE_RANDOM ? length : 0;
}

struct trim {
	struct tt_detector *detector;
	/* The set has reads of empty blocks too, so no more is charged than held data. */
	uint64_t uncharged;
};

/* Charged to the second of the read, to be set against what was written then. */
static void
charge_trimmed_read(void *ctx, uint64_t bytes, uint64_t time)
{
	struct trim *trim = ctx;
	struct tt_detector *detector = trim->detector;
	struct tt_second *second;

	if (trim->uncharged == 0 || time / TT_SEC + TT_EVIDENCE_SECONDS <= detector->second) {
		return;
	}
	bytes = spdk_min(bytes, trim->uncharged);
	trim->uncharged -= bytes;
	second = tt_evidence_at(&detector->evidence, time / TT_SEC);
	second->doomed += bytes;
	second->doomed_read_time = spdk_min(second->doomed_read_time, time);
	detector->open.has_trimmed_read_data = true;
	detector->awaits_copies_until = detector->second + 1 + TT_RECENT_READ_SECONDS;
}

void
tt_detector_note_trim(struct tt_detector *detector, uint64_t offset, uint64_t length, uint64_t held,
		      struct tt_point before, uint64_t now)
{
	struct trim trim = {.detector = detector, .uncharged = spdk_min(held, length)};

	if (trim.uncharged == 0) {
		return;
	}
	begin_change(detector, before, now);
	detector->unlogged.trimmed += trim.uncharged;
	tt_block_set_take(&detector->reads, offset, length, now, charge_trimmed_read, &trim);
	forget_plain(detector, offset, length);
}

bool
tt_detector_poll(struct tt_detector *detector, uint64_t now, struct tt_finding *finding)
{
	const struct tt_origin *origin = &detector->verdict.origin;

	advance(detector, now);
	if (!detector->has_finding) {
		return false;
	}
	detector->has_finding = false;
	memcpy(finding->reason, detector->verdict.reason, sizeof(finding->reason));
	finding->clean = origin->before;
	if (origin->read_time != UINT64_MAX) {
		struct tt_point before_reading =
			detector->point_at(detector->ctx, tt_sub_or_zero(origin->read_time, 1));

		if (before_reading.seq < finding->clean.seq) {
			finding->clean = before_reading;
		}
	}
	return true;
}

void
tt_detector_rearm(struct tt_detector *detector, uint64_t now)
{
	advance(detector, now);
	detector->open = (struct open_second){.origin = TT_NO_ORIGIN};
	detector->evidence.first_second = detector->second;
	tt_evidence_at(&detector->evidence, detector->second)->number = 0;
	detector->in_episode = false;
	/* Otherwise the next clean point could precede the rollback. */
	tt_block_set_take(&detector->reads, 0, UINT64_MAX, now, NULL, NULL);
}

struct tt_activity
tt_detector_activity(struct tt_detector *detector, uint64_t from, uint64_t to)
{
	log_activity(detector);
	return tt_activity_sum(&detector->log, from, to);
}
