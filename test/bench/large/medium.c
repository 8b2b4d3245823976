/* SPDX-License-Identifier: BSD-3-Clause */

#include "bench/large/medium.h"

#include "util/random.h"

#define FIRST_SLOT (TT_MAX_SERIAL + 1)
#define NO_SLOT UINT32_MAX

static uint64_t g_pattern[TT_LARGE_PAGE / sizeof(uint64_t)];

void
tt_give_up(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vfprintf(stderr, format, args);
	va_end(args);
	fputc('\n', stderr);
	exit(1);
}

void
tt_make_payload(void *page, uint32_t serial)
{
	memcpy(page, g_pattern, TT_LARGE_PAGE);
	memcpy(page, &serial, sizeof(serial));
}

uint32_t
tt_payload_serial(const void *page)
{
	uint32_t serial;

	memcpy(&serial, page, sizeof(serial));
	return memcmp((const uint8_t *)page + sizeof(serial), (uint8_t *)g_pattern + sizeof(serial),
		      TT_LARGE_PAGE - sizeof(serial)) == 0 ?
		       serial :
		       0;
}

static int
make_file(const char *folder)
{
	int file = open(folder, O_TMPFILE | O_RDWR, 0600);

	if (file < 0) {
		tt_give_up("cannot make a file in %s: %s", folder, strerror(errno));
	}
	return file;
}

static void *
map_table(const char *folder, size_t size)
{
	int file = make_file(folder);
	void *table = ftruncate(file, (off_t)size) != 0 ?
			      MAP_FAILED :
			      mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);

	if (table == MAP_FAILED) {
		tt_give_up("cannot map a file in %s: %s", folder, strerror(errno));
	}
	close(file);
	return table;
}

static void
submit(struct tt_media *media, struct tt_media_io *io)
{
	struct tt_medium *medium = SPDK_CONTAINEROF(media, struct tt_medium, media);

	assert(medium->end - medium->first < TT_MEDIUM_QUEUE);
	medium->busy_until = spdk_max(medium->busy_until, *medium->now * TT_MEDIUM_SPEED) +
			     (io->op == TT_MEDIA_FLUSH ? 0 : io->length);
	medium->queue[medium->end % TT_MEDIUM_QUEUE].io = io;
	medium->queue[medium->end++ % TT_MEDIUM_QUEUE].due =
		medium->busy_until / TT_MEDIUM_SPEED + TT_MEDIUM_LATENCY;
}

void
tt_medium_init(struct tt_medium *medium, const char *folder, uint64_t size, const uint64_t *now)
{
	uint64_t pages = size / TT_LARGE_PAGE;
	struct tt_random random = {1};

	assert(pages <= UINT32_MAX);
	for (size_t i = 0; i < SPDK_COUNTOF(g_pattern); i++) {
		g_pattern[i] = tt_random(&random);
	}
	memset(medium, 0, sizeof(*medium));
	medium->media = (struct tt_media){.submit = submit, .size = size, .alignment = 1};
	medium->now = now;
	medium->pages = map_table(folder, pages * sizeof(*medium->pages));
	medium->slots = map_table(folder, pages * sizeof(*medium->slots));
	medium->slot_file = make_file(folder);
	medium->free_slot = NO_SLOT;
}

static void
blank(struct tt_medium *medium, uint64_t page)
{
	uint32_t entry = medium->pages[page];

	if (entry >= FIRST_SLOT) {
		medium->slots[entry - FIRST_SLOT] =
			(struct tt_slot_use){medium->free_slot, TT_SLOT_FREE};
		medium->free_slot = entry - FIRST_SLOT;
	}
	medium->pages[page] = 0;
}

static void
write_page(struct tt_medium *medium, uint64_t page, const void *bytes)
{
	uint32_t slot;

	blank(medium, page);
	medium->pages[page] = tt_payload_serial(bytes);
	if (medium->pages[page] != 0) {
		return;
	}
	slot = medium->free_slot;
	if (slot == NO_SLOT) {
		slot = medium->slot_count++;
	} else {
		medium->free_slot = medium->slots[slot].page;
	}
	medium->slots[slot] = (struct tt_slot_use){page, TT_SLOT_USED};
	medium->pages[page] = FIRST_SLOT + slot;
	medium->slots_written++;
	if (pwrite(medium->slot_file, bytes, TT_LARGE_PAGE, (off_t)slot * TT_LARGE_PAGE) !=
	    TT_LARGE_PAGE) {
		tt_give_up("cannot write the medium's file: %s", strerror(errno));
	}
}

static void
read_page(const struct tt_medium *medium, uint64_t page, void *bytes)
{
	uint32_t entry = medium->pages[page];

	if (entry == 0) {
		memset(bytes, 0, TT_LARGE_PAGE);
	} else if (entry < FIRST_SLOT) {
		tt_make_payload(bytes, entry);
	} else if (pread(medium->slot_file, bytes, TT_LARGE_PAGE,
			 (off_t)(entry - FIRST_SLOT) * TT_LARGE_PAGE) != TT_LARGE_PAGE) {
		tt_give_up("cannot read the medium's file: %s", strerror(errno));
	}
}

static void
transfer(struct tt_medium *medium, const struct tt_media_io *io)
{
	uint64_t page = io->offset / TT_LARGE_PAGE;

	if (io->op == TT_MEDIA_FLUSH) {
		return;
	}
	assert(io->op != TT_MEDIA_UNMAP && io->offset % TT_LARGE_PAGE == 0);
	if (io->op == TT_MEDIA_READ) {
		medium->counts.reads++;
		medium->counts.read_bytes += io->length;
	} else {
		medium->counts.written_bytes += io->length;
	}
	for (const struct iovec *iov = io->iov; iov < io->iov + io->iovcnt; iov++) {
		assert(iov->iov_len % TT_LARGE_PAGE == 0);
		for (size_t at = 0; at < iov->iov_len; at += TT_LARGE_PAGE, page++) {
			if (io->op == TT_MEDIA_READ) {
				read_page(medium, page, (uint8_t *)iov->iov_base + at);
			} else {
				write_page(medium, page, (uint8_t *)iov->iov_base + at);
			}
		}
	}
}

uint64_t
tt_medium_next(const struct tt_medium *medium)
{
	return medium->first < medium->end ? medium->queue[medium->first % TT_MEDIUM_QUEUE].due :
					     UINT64_MAX;
}

void
tt_medium_transfer(struct tt_medium *medium)
{
	for (; medium->transferred < medium->end &&
	       medium->queue[medium->transferred % TT_MEDIUM_QUEUE].due <= *medium->now;
	     medium->transferred++) {
		transfer(medium, medium->queue[medium->transferred % TT_MEDIUM_QUEUE].io);
	}
}

bool
tt_medium_complete(struct tt_medium *medium)
{
	bool any = medium->first < medium->transferred;

	while (medium->first < medium->transferred) {
		struct tt_media_io *io = medium->queue[medium->first++ % TT_MEDIUM_QUEUE].io;

		io->done(io, 0);
	}
	return any;
}

void
tt_medium_drop_requests(struct tt_medium *medium)
{
	medium->first = medium->transferred = medium->end;
}

void
tt_medium_sweep(struct tt_medium *medium, bool (*is_needed)(void *arg, uint64_t page), void *arg)
{
	/* Downwards, so that the slots are used again in the order of the file. */
	for (uint32_t slot = medium->slot_count; slot-- > 0;) {
		struct tt_slot_use *use = &medium->slots[slot];

		if (use->state == TT_SLOT_FREE) {
			continue;
		}
		if (is_needed(arg, use->page)) {
			use->state = TT_SLOT_USED;
		} else if (use->state == TT_SLOT_USED) {
			use->state = TT_SLOT_UNNEEDED;
		} else {
			blank(medium, use->page);
		}
	}
}
