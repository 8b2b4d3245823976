/* SPDX-License-Identifier: BSD-3-Clause */

#include "index/history.h"

#include "spdk/assert.h"

enum {
	LEFT,
	RIGHT
};

struct skip_node {
	uint32_t version;
	uint32_t page_in_group;
	uint32_t child[2];
};
SPDK_STATIC_ASSERT(sizeof(struct skip_node) == TT_SKIP_NODE_BYTES,
		   "memory is budgeted by this size");

static uint64_t
hash(const struct tt_history *history, uint64_t value)
{
	value = (value + history->store.env->salt) * UINT64_C(0x9e3779b97f4a7c15);
	value = (value ^ value >> 32) * UINT64_C(0xd6e8feb86659fd93);
	return value ^ value >> 32;
}

static bool
is_picked(const struct tt_history *history, uint64_t page, uint64_t seq)
{
	return hash(history, (page << 28) + seq) % TT_SKIP_SPACING == 0;
}

static struct skip_node *
node(const struct tt_history *history, uint32_t id)
{
	return tt_table_at(&history->skip_nodes.nodes, id);
}

/* The side of the node on which the key lies; an equal key counts as on the right. */
static int
side_of(const struct tt_history *history, const struct skip_node *entry, uint64_t page,
	uint64_t seq)
{
	if (entry->page_in_group != page % TT_SKIP_GROUP) {
		return entry->page_in_group < page % TT_SKIP_GROUP;
	}
	return tt_version_seq(tt_version(history, entry->version)) <= seq;
}

void
tt_skip_index_add(struct tt_volume *volume, uint64_t page, uint32_t version)
{
	struct tt_history *history = volume->history;
	uint64_t seq = tt_version_seq(tt_version(history, version));
	uint32_t id, rest, *link, *ends[2];
	struct skip_node *entry;

	if (!is_picked(history, page, seq)) {
		return;
	}
	id = tt_pool_get(&history->skip_nodes);
	entry = node(history, id);
	*entry = (struct skip_node){.version = version, .page_in_group = page % TT_SKIP_GROUP};

	link = tt_volume_ensure(volume, &volume->skip_roots, page / TT_SKIP_GROUP);
	while (*link != 0 && hash(history, *link) > hash(history, id)) {
		link = &node(history, *link)
				->child[side_of(history, node(history, *link), page, seq)];
	}
	rest = *link;
	*link = id;

	/* Split what was there into the new node's two subtrees. */
	ends[LEFT] = &entry->child[LEFT];
	ends[RIGHT] = &entry->child[RIGHT];
	while (rest != 0) {
		int side = side_of(history, node(history, rest), page, seq);

		*ends[!side] = rest;
		ends[!side] = &node(history, rest)->child[side];
		rest = *ends[!side];
	}
	*ends[LEFT] = *ends[RIGHT] = 0;
}

void
tt_skip_index_remove(struct tt_volume *volume, uint64_t page, uint32_t version)
{
	struct tt_history *history = volume->history;
	uint64_t seq = tt_version_seq(tt_version(history, version));
	uint32_t id, *link, rest[2];

	if (!is_picked(history, page, seq)) {
		return;
	}
	link = tt_table_at(&volume->skip_roots, page / TT_SKIP_GROUP);
	while (node(history, *link)->version != version) {
		link = &node(history, *link)
				->child[side_of(history, node(history, *link), page, seq)];
	}
	id = *link;

	/* Join its two subtrees in its place. */
	memcpy(rest, node(history, id)->child, sizeof(rest));
	while (rest[LEFT] != 0 && rest[RIGHT] != 0) {
		int higher = hash(history, rest[RIGHT]) > hash(history, rest[LEFT]);

		*link = rest[higher];
		link = &node(history, rest[higher])->child[!higher];
		rest[higher] = *link;
	}
	*link = rest[LEFT] | rest[RIGHT];
	tt_pool_put(&history->skip_nodes, id);
	tt_volume_tidy(volume, &volume->skip_roots, page / TT_SKIP_GROUP);
}

uint32_t
tt_skip_index_find(const struct tt_volume *volume, uint64_t page, uint64_t seq)
{
	const uint32_t *root = tt_table_find(&volume->skip_roots, page / TT_SKIP_GROUP);
	uint32_t found = 0;

	for (uint32_t id = root == NULL ? 0 : *root; id != 0;) {
		const struct skip_node *entry = node(volume->history, id);
		int side = side_of(volume->history, entry, page, seq);

		if (side == RIGHT && entry->page_in_group == page % TT_SKIP_GROUP) {
			found = entry->version;
		}
		id = entry->child[side];
	}
	return found;
}
