/* SPDX-License-Identifier: BSD-3-Clause */

#include "ops/verifier.h"

#include "space/space.h"

/* Decoding is slow and happens as a read ends, so a batch takes this many times fewer of those. */
#define PACKED_WEIGHT 8U
/* In random memory accesses. */
#define VERSION_WORK 8U
/* How much unused rate may be saved up. */
#define RATE_SLACK TT_MSEC

static size_t
suspects_size(const struct tt_verifier *verifier)
{
	return SPDK_CEIL_DIV(verifier->end_id, 64) * sizeof(uint64_t);
}

static void
free_means(struct tt_verifier *verifier)
{
	struct tt_store *store = &verifier->history->store;

	for (uint32_t i = 0; i < TT_VERIFIER_READS; i++) {
		tt_unpacker_fini(&verifier->reads[i].unpacker, store);
		store->env->free_buffer(store->env, verifier->reads[i].buffer);
	}
	free(verifier->reads);
	munmap(verifier->suspects, suspects_size(verifier));
}

static void
read_done(struct tt_fetch *fetch, int status)
{
	struct tt_verifier_read *read = SPDK_CONTAINEROF(fetch, struct tt_verifier_read, fetch);
	struct tt_verifier *verifier = read->verifier;

	read->busy = false;
	if (status != 0 && read->confirms) {
		tt_findings_add(&verifier->findings, &read->finding);
	}
	for (uint32_t i = 0; i < read->id_count; i++) {
		if (status == 0) {
			tt_content_acquit(fetch->store, read->ids[i]);
		} else {
			tt_bit_set(verifier->suspects, read->ids[i], true);
			verifier->any_suspect = true;
		}
	}
	read->id_count = 0;
}

int
tt_verifier_start(struct tt_verifier *verifier, struct tt_space *space,
		  enum tt_verifier_scope scope, uint32_t max_findings, struct tt_error *error)
{
	struct tt_store *store = &space->history->store;
	struct tt_verifier fresh = {
		.stage = TT_VERIFIER_READING,
		.history = space->history,
		.policy = &space->policy,
		.scope = scope,
		.started = store->env->wall_clock(store->env),
		.total = store->contents.kept - store->contents.packs,
		.findings = {.limit = max_findings, .bridges_gaps = scope == TT_VERIFY_SUSPECTS},
		.reads = tt_must_alloc(TT_VERIFIER_READS * sizeof(*fresh.reads)),
		.next_id = 1,
		.end_id = (uint64_t)store->contents.highest + 1,
	};

	assert(!tt_verifier_is_running(verifier));
	fresh.suspects = tt_must_map(suspects_size(&fresh));
	for (uint32_t i = 0; i < TT_VERIFIER_READS; i++) {
		struct tt_verifier_read *read = &fresh.reads[i];

		read->verifier = verifier;
		read->fetch.store = store;
		read->fetch.done = read_done;
		read->fetch.unpacker = &read->unpacker;
		read->buffer = store->env->alloc_buffer(store->env, TT_MAX_IO_SIZE);
		if (read->buffer == NULL ||
		    tt_unpacker_init(&read->unpacker, store, TT_MAX_IO_PAGES) != 0) {
			free_means(&fresh);
			return tt_fail(error, -ENOMEM, TT_NO_BUFFERS);
		}
	}
	free(verifier->findings.entries);
	*verifier = fresh;
	return 0;
}

static void
add_content(struct tt_verifier_read *read, uint32_t id)
{
	bool added = tt_fetch_add(&read->fetch, id,
				  read->buffer + (size_t)read->id_count *
							 read->verifier->history->page_size);

	/* Only another thread can see a content move meanwhile, and this is the owner. */
	assert(added);
	(void)added;
	read->ids[read->id_count++] = id;
}

/* A delta is charged a page, though it shares its pack: that is read once for each batch. */
static void
send_read(struct tt_verifier *verifier, struct tt_verifier_read *read)
{
	struct tt_history *history = verifier->history;
	uint64_t pages = read->fetch.page_count + read->unpacker.step_count;

	if (verifier->scope != TT_VERIFY_AT_FULL_SPEED) {
		verifier->next_time =
			spdk_max(verifier->next_time, tt_sub_or_zero(history->now, RATE_SLACK)) +
			tt_policy_background_time(verifier->policy, pages << history->page_shift);
	}
	read->busy = true;
	tt_fetch_start(&read->fetch, &history->store.media);
}

/* A pack is checked with its members. */
static void
read_batch(struct tt_verifier *verifier, struct tt_verifier_read *read)
{
	struct tt_history *history = verifier->history;
	const struct tt_contents *contents = &history->store.contents;
	uint64_t end = spdk_min(verifier->end_id, verifier->next_id + history->store.env->slice);
	uint32_t weight = 0;

	read->confirms = false;
	while (verifier->next_id < end && weight < TT_MAX_IO_SIZE >> history->page_shift) {
		uint32_t id = verifier->next_id++;
		union tt_refcounts counts = tt_refcounts(contents, id);

		if (counts.form != TT_PACK && tt_is_referenced(counts) &&
		    (verifier->scope != TT_VERIFY_SUSPECTS ||
		     tt_content_is_suspect(&history->store, id))) {
			add_content(read, id);
			weight += counts.form == TT_PACKED ? PACKED_WEIGHT : 1;
		}
	}
	verifier->checked += read->id_count;
	send_read(verifier, read);
}

static bool
is_suspect(const struct tt_verifier *verifier, uint32_t content)
{
	return content != TT_ZERO_CONTENT && content < verifier->end_id &&
	       tt_bit(verifier->suspects, content);
}

static void
confirm(struct tt_verifier *verifier, struct tt_verifier_read *read, const struct tt_volume *volume,
	const struct tt_version_info *version)
{
	uint32_t page_blocks = tt_volume_page_blocks(volume);

	read->confirms = true;
	read->finding = (struct tt_damage){
		.lba = verifier->page * page_blocks,
		.count = page_blocks,
		.versions = 1,
		.is_live = version->next_seq == 0,
		.first_seq = verifier->seq,
		.last_seq = version->next_seq == 0 ? volume->history->seq : version->next_seq - 1,
	};
	memcpy(read->finding.volume, volume->name, TT_NAME_SIZE);
	add_content(read, version->content);
	send_read(verifier, read);
}

/* One read at a time, so that the findings come in order. */
static void
locate(struct tt_verifier *verifier, struct tt_verifier_read *read)
{
	const struct tt_history *history = verifier->history;

	for (uint32_t work = 0;
	     work < history->store.env->slice && !read->busy && verifier->volume < TT_MAX_VOLUMES;
	     work += VERSION_WORK) {
		const struct tt_volume *volume = history->volume_by_id[verifier->volume];
		struct tt_cursor cursor = {volume, verifier->page, .seq = verifier->seq};
		struct tt_version_info version;

		if (volume == NULL || volume->deleted ||
		    verifier->page >= tt_volume_pages(volume)) {
			verifier->volume++;
			verifier->page = verifier->seq = 0;
			continue;
		}
		if (tt_cursor_next_version(&cursor, &version) != 0) {
			return;
		}
		verifier->page = cursor.page;
		verifier->seq = cursor.seq;
		if (is_suspect(verifier, version.content)) {
			confirm(verifier, read, volume, &version);
		}
	}
}

static void
finish(struct tt_verifier *verifier, enum tt_verifier_stage stage)
{
	struct tt_env *env = verifier->history->store.env;
	const struct tt_findings *findings = &verifier->findings;

	free_means(verifier);
	verifier->stage = stage;
	verifier->ended = env->wall_clock(env);
	if (findings->count > 0 && verifier->scope != TT_VERIFY_SUSPECTS) {
		tt_log(env, SPDK_LOG_ERROR,
		       "verifying found %" PRIu64 " live pages and %" PRIu64
		       " past versions that cannot be read. tt_verify_status lists them",
		       findings->live_pages, findings->past_versions);
	}
}

bool
tt_verifier_poll(struct tt_verifier *verifier)
{
	struct tt_verifier_read *free_read = NULL;
	bool is_quiet = true, may_read;

	if (!tt_verifier_is_running(verifier)) {
		return false;
	}
	for (uint32_t i = 0; i < TT_VERIFIER_READS; i++) {
		is_quiet &= !verifier->reads[i].busy;
		free_read = verifier->reads[i].busy ? free_read : &verifier->reads[i];
	}
	may_read = free_read != NULL && verifier->history->now >= verifier->next_time;
	if (verifier->stage == TT_VERIFIER_READING && verifier->next_id < verifier->end_id) {
		if (may_read) {
			read_batch(verifier, free_read);
		}
		return may_read;
	}
	if (!is_quiet) {
		return false;
	}
	if (verifier->stage == TT_VERIFIER_STOPPING) {
		finish(verifier, TT_VERIFIER_STOPPED);
	} else if (!verifier->any_suspect || verifier->volume == TT_MAX_VOLUMES) {
		finish(verifier, TT_VERIFIER_DONE);
	} else if (may_read) {
		verifier->stage = TT_VERIFIER_LOCATING;
		locate(verifier, free_read);
	} else {
		return false;
	}
	return true;
}

void
tt_verifier_stop(struct tt_verifier *verifier)
{
	if (tt_verifier_is_running(verifier)) {
		verifier->stage = TT_VERIFIER_STOPPING;
	}
}

void
tt_verifier_fini(struct tt_verifier *verifier)
{
	if (tt_verifier_is_running(verifier)) {
		free_means(verifier);
	}
	free(verifier->findings.entries);
	*verifier = (struct tt_verifier){0};
}
