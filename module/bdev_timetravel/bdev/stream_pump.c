/* SPDX-License-Identifier: BSD-3-Clause */

#include "bdev/stream_pump.h"

#include "spdk/env.h"
#include "spdk/string.h"

#include <sys/epoll.h>

/* Linux grants less, unless net.core.wmem_max has been raised. */
#define SEND_BUFFER_SIZE (1 << 20)
/* The application thread may be a guest's too, so it copies only so much at a time. */
#define MAX_MOVE ((size_t)64 * TT_KIB)
/* In microseconds. A guest's request takes several polls, and would meet a copy in each. */
#define REST_TIME 30U

static TAILQ_HEAD(, tt_pump) g_pumps = TAILQ_HEAD_INITIALIZER(g_pumps);
static bool g_shutting_down;

static struct tt_member_list *
members_of(const struct tt_pump *pump)
{
	return pump->sender != NULL ? &pump->sender->members : &pump->receiver->members;
}

/* NULL if its bdev is gone, or going. */
static struct tt_disk *
find_member(const struct tt_pump *pump, uint32_t index)
{
	struct tt_device *device = tt_device_next(NULL);
	struct tt_disk *disk;

	while (device != NULL && device->serial != pump->device_serial) {
		device = tt_device_next(device);
	}
	if (device == NULL || device->stage != TT_DEVICE_RUNNING) {
		return NULL;
	}
	TAILQ_FOREACH(disk, &device->disks, link) {
		if (!tt_disk_is_view(disk) && !disk->removing &&
		    spdk_uuid_compare(&disk->volume.info.uuid, &members_of(pump)->uuids[index]) ==
			    0) {
			break;
		}
	}
	return disk;
}

static void
follow_sizes(const struct tt_pump *pump)
{
	for (uint32_t i = 0; i < pump->receiver->members.count; i++) {
		struct tt_disk *disk = find_member(pump, i);
		uint64_t blocks =
			disk != NULL ? pump->receiver->states[i].size / disk->bdev.blocklen : 0;

		if (disk != NULL && blocks > disk->bdev.blockcnt) {
			spdk_bdev_notify_blockcnt_change(&disk->bdev, blocks);
		}
	}
}

static void
called(struct tt_task *task, void *arg)
{
	struct tt_pump *pump = arg;

	pump->is_calling = false;
	if (pump->error.code == 0) {
		pump->error = task->error;
	}
	if (pump->sender != NULL) {
		pump->has_last = pump->sender->chunk->is_last;
		pump->rests = pump->sender->guests_go_first;
		pump->filled++;
	} else {
		pump->emptied++;
		follow_sizes(pump);
	}
	tt_fd_watch_wake(&pump->watch);
}

static void
call_store(struct tt_pump *pump)
{
	uint64_t number = pump->sender != NULL ? pump->filled : pump->emptied;
	struct tt_task *task = pump->sender != NULL ? &pump->sender->task : &pump->receiver->task;
	const struct tt_disk *disk = find_member(pump, 0);

	if (disk == NULL) {
		tt_fail(&pump->error, -ENODEV, "the volume was unloaded, renamed or deleted");
		return;
	}
	memset(task, 0, sizeof(*task));
	if (number == 0) {
		task->act = pump->act;
	}
	if (pump->sender != NULL) {
		pump->sender->chunk = &pump->chunks[number % TT_PUMP_CHUNKS];
	} else {
		pump->receiver->chunk = &pump->chunks[number % TT_PUMP_CHUNKS];
	}
	pump->is_calling = true;
	tt_call(disk->device, disk->volume.id, pump->sender != NULL ? &g_tt_send : &g_tt_receive,
		task, called, pump);
}

static size_t
size_of(const struct tt_chunk *chunk)
{
	return TT_CHUNK_HEADER_SIZE + chunk->items_size + chunk->data_size;
}

/* The next bytes of the chunk that is on the socket. */
static struct iovec
next_piece(const struct tt_pump *pump, struct tt_chunk *chunk)
{
	size_t head =
		TT_CHUNK_HEADER_SIZE + (pump->sender == NULL && pump->moved < TT_CHUNK_HEADER_SIZE ?
						0 :
						chunk->items_size);

	return pump->moved < head ? (struct iovec){chunk->head + pump->moved, head - pump->moved} :
				    (struct iovec){chunk->data + (pump->moved - head),
						   spdk_min(size_of(chunk) - pump->moved,
							    pump->rests ? MAX_MOVE / 2 : MAX_MOVE)};
}

/* These two return true if they moved anything, or will without news from the socket. */
static bool
write_out(struct tt_pump *pump)
{
	struct tt_chunk *chunk = &pump->chunks[pump->emptied % TT_PUMP_CHUNKS];
	struct iovec piece = next_piece(pump, chunk);
	ssize_t size;

	if (spdk_get_ticks() < pump->rest_end) {
		return true;
	}
	size = send(pump->fd, piece.iov_base, piece.iov_len, MSG_NOSIGNAL);
	if (pump->rests) {
		pump->rest_end = spdk_get_ticks() + REST_TIME * spdk_get_ticks_hz() / TT_SEC;
	}
	if (size < 0) {
		if (errno != EAGAIN) {
			tt_fail(&pump->error, -EPIPE, "the stream's reader has gone: %s",
				spdk_strerror(errno));
		}
		return false;
	}
	pump->stream_bytes += size;
	pump->moved += size;
	if (pump->moved == size_of(chunk)) {
		pump->moved = 0;
		pump->emptied++;
	}
	return true;
}

static bool
read_in(struct tt_pump *pump)
{
	struct tt_chunk *chunk = &pump->chunks[pump->filled % TT_PUMP_CHUNKS];
	struct iovec piece = next_piece(pump, chunk);
	ssize_t size = recv(pump->fd, piece.iov_base, piece.iov_len, 0);

	if (size <= 0) {
		if (size == 0 || errno != EAGAIN) {
			tt_fail(&pump->input_error, -ECONNRESET,
				"the stream was cut after %" PRIu64 " bytes", pump->stream_bytes);
		}
		return false;
	}
	pump->stream_bytes += size;
	pump->moved += size;
	if (pump->moved == TT_CHUNK_HEADER_SIZE && tt_chunk_open(chunk, &pump->input_error) != 0) {
		return false;
	}
	if (pump->moved >= TT_CHUNK_HEADER_SIZE && pump->moved == size_of(chunk)) {
		pump->moved = 0;
		pump->has_last = chunk->is_last;
		pump->filled++;
	}
	return true;
}

static void
end(struct tt_pump *pump)
{
	for (uint32_t i = 0; i < TT_PUMP_CHUNKS; i++) {
		spdk_dma_free(pump->chunks[i].data);
	}
	pump->error = pump->error.code != 0 ? pump->error : pump->input_error;
	pump->done(pump);
}

static void
stop(struct tt_pump *pump)
{
	close(pump->fd);
	tt_fd_watch_end(&pump->watch);
	TAILQ_REMOVE(&g_pumps, pump, link);
	end(pump);
	if (g_shutting_down && TAILQ_EMPTY(&g_pumps)) {
		spdk_bdev_module_fini_start_done();
	}
}

static bool
can_fill(const struct tt_pump *pump)
{
	return pump->error.code == 0 && pump->input_error.code == 0 && !pump->has_last &&
	       pump->filled - pump->emptied < TT_PUMP_CHUNKS;
}

static bool
can_empty(const struct tt_pump *pump)
{
	return pump->error.code == 0 && pump->emptied < pump->filled;
}

static bool
run(struct tt_fd_watch *watch)
{
	struct tt_pump *pump = SPDK_CONTAINEROF(watch, struct tt_pump, watch);
	bool has_moved = pump->sender != NULL ? can_empty(pump) && write_out(pump) :
						can_fill(pump) && read_in(pump);

	if (!pump->is_calling && (pump->sender != NULL ? can_fill(pump) : can_empty(pump))) {
		call_store(pump);
	}
	if (!pump->is_calling && !can_fill(pump) && !can_empty(pump)) {
		stop(pump);
		return false;
	}
	return has_moved;
}

static int
connect_to(struct tt_pump *pump, const char *path)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	char shown[TT_PRINTABLE_SIZE];
	int rc = -ENAMETOOLONG;

	if (strlen(path) < sizeof(address.sun_path)) {
		memcpy(address.sun_path, path, strlen(path));
		pump->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
		rc = pump->fd >= 0 && connect(pump->fd, (struct sockaddr *)&address,
					      sizeof(address)) == 0 ?
			     tt_fd_watch_begin(&pump->watch, pump->fd,
					       EPOLLIN | EPOLLOUT | EPOLLET) :
			     -errno;
	}
	if (rc != 0) {
		if (pump->fd >= 0) {
			close(pump->fd);
		}
		return tt_fail(
			&pump->error, rc,
			"pipe '%s' cannot be connected to: %s. Give a Unix socket that you listen on",
			tt_printable(shown, path), spdk_strerror(-rc));
	}
	setsockopt(pump->fd, SOL_SOCKET, SO_SNDBUF, &(int){SEND_BUFFER_SIZE}, sizeof(int));
	return 0;
}

void
tt_pump_start(struct tt_pump *pump, struct tt_device *device, const char *path)
{
	pump->device_serial = device->serial;
	pump->fd = -1;
	pump->watch.run = run;
	for (uint32_t i = 0; i < TT_PUMP_CHUNKS; i++) {
		pump->chunks[i].data = spdk_dma_malloc(
			TT_CHUNK_DATA_SIZE,
			spdk_max(TT_MIN_PAGE_SIZE, spdk_bdev_get_buf_align(device->base.bdev)),
			NULL);
		if (pump->chunks[i].data == NULL) {
			tt_fail(&pump->error, -ENOMEM, TT_NO_BUFFERS);
		}
	}
	if (g_shutting_down) {
		tt_fail(&pump->error, -ESHUTDOWN, "the target is shutting down");
	}
	if (pump->error.code != 0 || connect_to(pump, path) != 0) {
		end(pump);
		return;
	}
	TAILQ_INSERT_TAIL(&g_pumps, pump, link);
	tt_fd_watch_wake(&pump->watch);
}

static int
module_init(void)
{
	return 0;
}

static void
fini_start(void)
{
	struct tt_pump *pump;

	g_shutting_down = true;
	if (TAILQ_EMPTY(&g_pumps)) {
		spdk_bdev_module_fini_start_done();
	}
	TAILQ_FOREACH(pump, &g_pumps, link) {
		tt_fail(&pump->error, -ESHUTDOWN, "the target is shutting down");
		tt_fd_watch_wake(&pump->watch);
	}
}

static struct spdk_bdev_module g_pump_module = {
	.name = "timetravel_streams",
	.module_init = module_init,
	.fini_start = fini_start,
	.async_fini_start = true,
};

SPDK_BDEV_MODULE_REGISTER(timetravel_streams, &g_pump_module)
