/* SPDX-License-Identifier: BSD-3-Clause */

#include "sim/link.h"

#define PATIENCE (120 * TT_SEC)

void
tt_sim_link_reset(struct tt_sim_link *link, struct tt_sim_machine *from, struct tt_sim_machine *to)
{
	memset(link, 0, offsetof(struct tt_sim_link, chunks));
	link->from = from;
	link->to = to;
	link->sender.stream_id = tt_random(&from->random);
	link->is_running = true;
	for (uint32_t i = 0; i < TT_LINK_CHUNKS; i++) {
		link->chunks[i].data = link->data[i];
	}
}

void
tt_sim_link_add(struct tt_sim_link *link, struct tt_volume *source, struct tt_volume *replica)
{
	struct tt_volume_ref ref = tt_volume_describe(source);

	tt_members_add(&link->sender.members, &ref);
	ref = tt_volume_describe(replica);
	tt_members_add(&link->receiver.members, &ref);
}

static void
note(struct tt_sim_link *link, const struct tt_error *error)
{
	link->error = link->error.code != 0 ? link->error : *error;
}

static void
sent(struct tt_task *task)
{
	struct tt_sim_link *link = SPDK_CONTAINEROF(task, struct tt_sim_link, sender.task);

	note(link, &task->error);
	link->is_sending = false;
	link->made++;
}

static bool
befalls(struct tt_sim_link *link, enum tt_link_fault fault)
{
	bool does = link->fault == fault && link->taken == link->fault_at && !link->was_spoiled;

	link->was_spoiled |= does;
	return does;
}

static void
received(struct tt_task *task)
{
	struct tt_sim_link *link = SPDK_CONTAINEROF(task, struct tt_sim_link, receiver.task);

	note(link, &task->error);
	link->is_receiving = false;
	link->is_delivered = link->receiver.chunk->is_last;
	link->taken += link->is_delivered || !befalls(link, TT_LINK_REPEATED);
}

static void
deliver(struct tt_sim_link *link)
{
	struct tt_chunk *chunk = &link->chunks[link->taken % TT_LINK_CHUNKS];
	uint32_t head_size = TT_CHUNK_HEADER_SIZE + chunk->items_size;

	if (befalls(link, TT_LINK_ALTERED)) {
		uint64_t place = tt_random(&link->to->random) % (head_size + chunk->data_size);

		*(place < head_size ? &chunk->head[place] : &chunk->data[place - head_size]) ^=
			0x10;
	} else if (link->tamper != NULL) {
		link->tamper(chunk);
		tt_chunk_seal(chunk);
	}
	if (befalls(link, TT_LINK_DROPPED) && !chunk->is_last) {
		link->taken++;
	} else if (befalls(link, TT_LINK_CUT) ||
		   (link->was_spoiled && link->fault == TT_LINK_DROPPED &&
		    link->taken == link->fault_at)) {
		tt_fail(&link->error, -ECONNRESET, "the link was cut");
	} else if (tt_chunk_open(chunk, &link->error) == 0) {
		link->receiver.task = (struct tt_task){.done = received};
		link->receiver.chunk = chunk;
		link->is_receiving = true;
		tt_sim_submit(link->to, &g_tt_receive, &link->receiver.task);
	}
}

void
tt_sim_link_poll(struct tt_sim_link *link)
{
	if (link->error.code != 0 || link->is_delivered || !link->is_running) {
		link->is_running = link->is_sending || link->is_receiving;
		return;
	}
	if (!link->is_sending && !link->sender.route.is_ended &&
	    link->made - link->taken < TT_LINK_CHUNKS) {
		link->sender.task = (struct tt_task){.done = sent};
		link->sender.chunk = &link->chunks[link->made % TT_LINK_CHUNKS];
		link->is_sending = true;
		tt_sim_submit(link->from, &g_tt_send, &link->sender.task);
	}
	if (!link->is_receiving && link->taken < link->made) {
		deliver(link);
	}
}

void
tt_sim_link_lose(struct tt_sim_link *link, const struct tt_sim_machine *machine)
{
	link->is_sending &= machine != link->from;
	link->is_receiving &= machine != link->to;
	if (link->is_running) {
		note(link, &(struct tt_error){-ECONNRESET, "a machine crashed"});
	}
}

int
tt_sim_link_run(struct tt_sim_link *link)
{
	uint64_t end = link->to->now + PATIENCE;

	for (tt_sim_link_poll(link); link->is_running; tt_sim_link_poll(link)) {
		assert(link->to->now < end);
		tt_sim_step_either(link->from, link->to);
	}
	return link->error.code;
}
