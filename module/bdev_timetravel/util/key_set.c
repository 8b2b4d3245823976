/* SPDX-License-Identifier: BSD-3-Clause */

#include "util/key_set.h"

#define MAX_HEIGHT 12U

struct tt_key_piece {
	struct tt_key_piece *older;
	size_t used;
	uint8_t nodes[];
};

/* How many of the node's keys are not above this one. */
static uint32_t
rank(const struct tt_key_node *node, uint64_t key)
{
	const uint64_t *first = node->keys;

	for (uint32_t line = 0; line < sizeof(*node); line += 64) {
		__builtin_prefetch((const char *)node + line);
	}
	for (uint32_t left = node->count; left > 1; left -= left / 2) {
		first += first[left / 2] <= key ? left / 2 : 0;
	}
	return first - node->keys + (node->count > 0 && *first <= key);
}

static struct tt_key_node *
new_node(struct tt_key_set *set, bool is_leaf)
{
	size_t size =
		sizeof(struct tt_key_node) + (is_leaf ? 0 : TT_KEY_NODE_SIZE * sizeof(void *));
	struct tt_key_piece *piece = set->pieces;

	if (piece == NULL || sizeof(*piece) + piece->used + size > TT_HEAP_PIECE) {
		piece = tt_must_alloc(TT_HEAP_PIECE);
		piece->older = set->pieces;
		set->pieces = piece;
		set->bytes += TT_HEAP_PIECE + TT_ALLOCATION_OVERHEAD;
	}
	piece->used += size;
	return (struct tt_key_node *)&piece->nodes[piece->used - size];
}

/* The child is NULL in a leaf. */
static void
insert(struct tt_key_node *node, uint32_t at, uint64_t key, struct tt_key_node *child)
{
	memmove(&node->keys[at + 1], &node->keys[at], (node->count - at) * sizeof(key));
	node->keys[at] = key;
	if (child != NULL) {
		memmove(&node->children[at + 1], &node->children[at],
			(node->count - at) * sizeof(void *));
		node->children[at] = child;
	}
	node->count++;
}

/* Returns the new right half. Keys that come in order leave full nodes behind. */
static struct tt_key_node *
split_and_insert(struct tt_key_set *set, struct tt_key_node *node, uint32_t at, uint64_t key,
		 struct tt_key_node *child)
{
	struct tt_key_node *right = new_node(set, child == NULL);
	uint32_t kept = at == node->count && node->next == NULL ? at : node->count / 2;

	right->count = node->count - kept;
	memcpy(right->keys, &node->keys[kept], right->count * sizeof(key));
	if (child != NULL) {
		memcpy(right->children, &node->children[kept], right->count * sizeof(void *));
	}
	node->count = kept;
	right->next = node->next;
	node->next = right;
	set->last = set->last == node ? right : set->last;
	insert(at >= kept ? right : node, at >= kept ? at - kept : at, key, child);
	return right;
}

void
tt_key_set_add(struct tt_key_set *set, uint64_t key)
{
	struct tt_key_node *path[MAX_HEIGHT + 1], *node, *child = NULL;
	uint32_t ranks[MAX_HEIGHT + 1];

	if (set->root == NULL) {
		set->root = set->last = new_node(set, true);
	}
	/* A load adds millions in order. */
	node = set->last;
	if (node->count < TT_KEY_NODE_SIZE &&
	    (node->count == 0 || node->keys[node->count - 1] < key)) {
		node->keys[node->count++] = key;
		return;
	}
	node = set->root;
	for (uint32_t level = set->height;; level--) {
		path[level] = node;
		ranks[level] = rank(node, key);
		if (level == 0) {
			break;
		}
		node = node->children[ranks[level] - 1];
	}
	for (uint32_t level = 0; level <= set->height; level++) {
		if (path[level]->count < TT_KEY_NODE_SIZE) {
			insert(path[level], ranks[level], key, child);
			return;
		}
		child = split_and_insert(set, path[level], ranks[level], key, child);
		key = child->keys[0];
	}
	/* The first child of each level starts at 0, so every key has a child. */
	node = new_node(set, false);
	insert(node, 0, 0, set->root);
	insert(node, 1, key, child);
	set->root = node;
	set->height++;
	assert(set->height <= MAX_HEIGHT);
}

static const struct tt_key_node *
leaf_of(const struct tt_key_set *set, uint64_t key)
{
	const struct tt_key_node *node = set->root;

	for (uint32_t level = set->height; level > 0; level--) {
		node = node->children[rank(node, key) - 1];
	}
	return node;
}

uint32_t
tt_key_set_stretch(const struct tt_key_set *set, uint64_t key, const uint64_t **keys)
{
	const struct tt_key_node *leaf = leaf_of(set, key);
	uint32_t at = leaf != NULL && key > 0 ? rank(leaf, key - 1) : 0;

	if (leaf != NULL && at == leaf->count) {
		leaf = leaf->next;
		at = 0;
	}
	*keys = leaf != NULL ? &leaf->keys[at] : NULL;
	return leaf != NULL ? leaf->count - at : 0;
}

bool
tt_key_set_from(const struct tt_key_set *set, uint64_t key, uint64_t *found)
{
	const uint64_t *keys;
	bool exists = tt_key_set_stretch(set, key, &keys) > 0;

	*found = exists ? keys[0] : 0;
	return exists;
}

bool
tt_key_set_until(const struct tt_key_set *set, uint64_t key, uint64_t *found)
{
	const struct tt_key_node *leaf = leaf_of(set, key);
	uint32_t at = leaf != NULL ? rank(leaf, key) : 0;

	*found = at > 0 ? leaf->keys[at - 1] : 0;
	return at > 0;
}

bool
tt_key_set_shrink(struct tt_key_set *set, uint32_t *budget)
{
	set->root = NULL;
	set->height = 0;
	for (; *budget > 0 && set->pieces != NULL; --*budget) {
		struct tt_key_piece *piece = set->pieces;

		set->pieces = piece->older;
		free(piece);
	}
	return set->pieces == NULL;
}
