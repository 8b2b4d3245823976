/* SPDX-License-Identifier: BSD-3-Clause */

/* A set of 64-bit keys in order, which only grows. It is a B+ tree. */

#ifndef TT_UTIL_KEY_SET_H
#define TT_UTIL_KEY_SET_H

#include "util/env.h"

#define TT_KEY_NODE_SIZE 62U

struct tt_key_node {
	uint32_t count;
	/* The next on the same level. */
	struct tt_key_node *next;
	uint64_t keys[TT_KEY_NODE_SIZE];
	/* Only above the leaves. A child has the keys from its own to before the next one's. */
	struct tt_key_node *children[];
};

/* Zeroed, it is empty. */
struct tt_key_set {
	struct tt_key_node *root;
	/* The last leaf. */
	struct tt_key_node *last;
	uint32_t height;
	uint64_t bytes;
	/* The nodes are cut from these, of which the first is the newest. */
	struct tt_key_piece *pieces;
};

/* The key must not be there yet. */
void tt_key_set_add(struct tt_key_set *set, uint64_t key);

/* The least key that is not below this one, and the greatest that is not above. False if none is.
 */
bool tt_key_set_from(const struct tt_key_set *set, uint64_t key, uint64_t *found);
bool tt_key_set_until(const struct tt_key_set *set, uint64_t key, uint64_t *found);

/*
 * Points to the least key that is not below this one, and returns how many follow each other there;
 * or 0 if there is none. They stay until a key is added.
 */
uint32_t tt_key_set_stretch(const struct tt_key_set *set, uint64_t key, const uint64_t **keys);

/* Frees up to *budget pieces. True once none is left. */
bool tt_key_set_shrink(struct tt_key_set *set, uint32_t *budget);

#endif
