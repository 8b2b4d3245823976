/* SPDX-License-Identifier: BSD-3-Clause */

#include "specimen.h"

#include "ops/verifier.h"

#include <lzf.h>

#define PATIENCE (2 * TT_SEC)
#define FORMAT1_FILE "test/fuzz/format1.specimen"
/* On the simulated clocks, both specimens were closed by then. */
#define LOAD_TIME (30 * (int64_t)TT_SEC)

struct tt_sim_machine g_specimen;

static uint8_t *g_images[TT_FORMAT_VERSION + 1];
static int g_status;

void
specimen_rest(uint64_t time)
{
	for (uint64_t end = g_specimen.now + time; g_specimen.now < end;) {
		tt_sim_step(&g_specimen);
	}
}

static void
io_done(struct tt_io *io, int status)
{
	g_status = status;
}

int
specimen_io(struct tt_volume *volume, enum tt_io_type type, uint64_t page, uint64_t at,
	    void *buffer)
{
	static struct iovec iov;
	static struct tt_io io;

	iov = (struct iovec){buffer, SPECIMEN_PAGE};
	io = (struct tt_io){.type = type,
			    .iov = &iov,
			    .iovcnt = 1,
			    .volume = volume,
			    .offset = page * SPECIMEN_PAGE,
			    .length = SPECIMEN_PAGE,
			    .at = at,
			    .done = io_done};
	g_status = -EINPROGRESS;
	tt_port_submit(&g_specimen.port, &io);
	return tt_sim_await(&g_specimen, &g_status, PATIENCE);
}

int
specimen_read(struct tt_volume *volume, uint64_t page, uint64_t at, void *buffer)
{
	return specimen_io(volume, TT_IO_READ, page, at, buffer);
}

static void
free_machine(void)
{
	tt_sim_machine_fini(&g_specimen);
}

/* The file has the blocks that are not zero: each as its number, its size, and its LZF. */
static void
read_format1(uint8_t *image)
{
	FILE *file = fopen(FORMAT1_FILE, "rb");
	uint8_t header[4], packed[2 * TT_BLOCK_SIZE];

	if (file == NULL) {
		perror(FORMAT1_FILE " (run this from the top of the source tree)");
		abort();
	}
	while (fread(header, sizeof(header), 1, file) == 1) {
		struct tt_decoder in = tt_decoder(header, sizeof(header));
		size_t offset = tt_get(&in, 2) * TT_BLOCK_SIZE, size = tt_get(&in, 2);
		bool is_sound = offset < SPECIMEN_SIZE && size <= sizeof(packed) &&
				fread(packed, size, 1, file) == 1 &&
				lzf_decompress(packed, size, image + offset, TT_BLOCK_SIZE) ==
					TT_BLOCK_SIZE;

		assert(is_sound);
	}
	fclose(file);
}

static void
set_up(void)
{
	tt_sim_machine_init(&g_specimen, 1, SPECIMEN_SIZE);
	atexit(free_machine);
	specimen_make();
	assert(g_specimen.now < LOAD_TIME);
	g_specimen.wall_offset += LOAD_TIME;
	g_images[TT_FORMAT_VERSION] =
		memcpy(tt_must_alloc(SPECIMEN_SIZE), g_specimen.disk.visible, SPECIMEN_SIZE);
	g_images[1] = tt_must_alloc(SPECIMEN_SIZE);
	read_format1(g_images[1]);
}

/* The disk is kept, since faulting in a new one would take most of each run. */
struct tt_superblock
specimen_restore(uint32_t format)
{
	struct tt_superblock super;
	int rc;

	if (g_images[format] == NULL) {
		set_up();
	}
	tt_sim_crash(&g_specimen, !TAILQ_EMPTY(&g_specimen.disk.unflushed) ||
					  !TAILQ_EMPTY(&g_specimen.disk.requests));
	memset(g_specimen.disk.busy_until, 0, sizeof(g_specimen.disk.busy_until));
	g_specimen.disk.writes_submitted = 0;
	g_specimen.now = 0;
	g_specimen.random = (struct tt_random){1};
	g_specimen.error = (struct tt_error){0};
	rc = tt_superblock_choose(&super, (const void *[]){g_images[format], NULL},
				  &g_specimen.error);
	assert(rc == 0 && super.version == format);
	g_specimen.disk.media.size = tt_geometry_size(&super.geometry);
	memcpy(g_specimen.disk.visible, g_images[format], g_specimen.disk.media.size);
	return super;
}

void
specimen_write_superblock(const struct tt_superblock *super)
{
	for (int copy = 0; copy < TT_SUPERBLOCK_COPIES; copy++) {
		tt_superblock_encode(super, g_specimen.disk.visible + copy * TT_SUPERBLOCK_STRIDE);
	}
}

static void
verify(void)
{
	struct tt_verifier verifier = {0};
	int rc = tt_verifier_start(&verifier, &g_specimen.engine->space, TT_VERIFY_AT_FULL_SPEED, 4,
				   &g_specimen.error);

	assert(rc == 0);
	while (tt_verifier_is_running(&verifier)) {
		tt_verifier_poll(&verifier);
		tt_sim_step(&g_specimen);
	}
	tt_verifier_fini(&verifier);
}

/* False if a request is still waiting. */
static bool
use_as_guest(struct tt_volume *volume)
{
	static uint8_t bytes[SPECIMEN_PAGE];
	struct tt_when age = {.kind = TT_WHEN_AGE, .value = 3 * TT_SEC};
	struct tt_point point = tt_point_oldest(volume);

	while (tt_point_resolve(volume, &age, TT_OR_PINNED, &point, &g_specimen.error) ==
	       -EINPROGRESS) {
		tt_sim_step(&g_specimen);
	}
	if (volume->pins.count > 0 &&
	    specimen_read(volume, 0, volume->pins.entries[0].point.seq, bytes) == -EINPROGRESS) {
		return false;
	}
	return specimen_read(volume, 0, point.seq, bytes) != -EINPROGRESS &&
	       specimen_read(volume, 0, TT_LIVE, bytes) != -EINPROGRESS &&
	       specimen_io(volume, TT_IO_WRITE, 0, TT_LIVE, bytes) != -EINPROGRESS;
}

static void
seal_and_expire(void)
{
	struct tt_volume *volume;

	TAILQ_FOREACH(volume, &g_specimen.history->volumes, link) {
		volume->wants_seal = true;
	}
	specimen_rest(20 * TT_MSEC);
	g_specimen.now += 60 * TT_SEC;
	g_specimen.history->store.checkpoint.work = UINT32_MAX;
	specimen_rest(30 * TT_MSEC);
}

bool
specimen_load(uint8_t choice)
{
	g_specimen.mode = choice % 2 == 0 ? TT_LOAD_WRITABLE : TT_LOAD_SALVAGE;
	if (tt_sim_load(&g_specimen) != 0) {
		assert(g_specimen.error.message[0] != '\0');
		return false;
	}
	return true;
}

void
specimen_use(void)
{
	/* As tt_check does. It may well find a fault, but must come through. */
	if (g_specimen.mode == TT_LOAD_SALVAGE && !g_specimen.history->store.salvaged) {
		tt_sim_recount(&g_specimen);
	}
	verify();
	for (uint32_t id = 0; id < TT_MAX_VOLUMES; id++) {
		struct tt_volume *volume = g_specimen.history->volume_by_id[id];

		if (volume != NULL && !volume->deleted && !use_as_guest(volume)) {
			return;
		}
	}
	seal_and_expire();
	tt_sim_unload(&g_specimen);
	assert(g_specimen.mode == TT_LOAD_WRITABLE || g_specimen.disk.writes_submitted == 0);
}

bool
specimen_try(uint8_t choice)
{
	if (!specimen_load(choice)) {
		return false;
	}
	specimen_use();
	return true;
}

uint8_t *
specimen_content(uint64_t id)
{
	return g_specimen.disk.visible +
	       tt_content_location(&g_specimen.history->store.contents, id) * SPECIMEN_PAGE;
}
