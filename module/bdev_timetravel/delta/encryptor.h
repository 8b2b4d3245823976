/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Decides what history_key has to encrypt: each row of a layer whose data the present does not
 * need. The repacker's passes do the work, since they already come to every row, whatever the load.
 * A row is packed if it can be, and otherwise encrypted whole. Its plain page then becomes unsafe.
 */

#ifndef TT_DELTA_ENCRYPTOR_H
#define TT_DELTA_ENCRYPTOR_H

#include "index/table.h"

struct tt_packer;
struct tt_volume;

struct tt_encryptor {
	/* A store time. */
	uint64_t next_seal;
	/* A pass leaves out later layers, or a steady load would keep it from ending. */
	uint64_t last_layer;
	/* The journal's position by which the last alias had gone, or UINT64_MAX while there is
	 * one. */
	uint64_t unpacked_by;
};

/* Only what is sealed can be encrypted, so this asks for seals in time. */
void tt_encryptor_poll(struct tt_packer *packer);

/* How many plain pages only the past needs. What is not sealed yet is an estimate, but never too
 * low. */
uint64_t tt_plain_past_pages(const struct tt_packer *packer);

/* Whether a pass may find any; and in this table, or with a group, in that. */
bool tt_encryptor_is_due(const struct tt_packer *packer);
bool tt_encryptor_may_find(const struct tt_packer *packer, const struct tt_table *table,
			   const struct tt_group *group);

/* Whether a replica's present, which lags behind its newest versions, has this row. */
bool tt_row_is_replicas_present(const struct tt_volume *volume, const struct tt_row *row);

/* As a tt_recode_chooser. */
int tt_encryptor_choose(struct tt_packer *packer, struct tt_row *row);

#endif
