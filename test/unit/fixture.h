/* SPDX-License-Identifier: BSD-3-Clause */

/* A simulated machine with one small store, and calls on it that wait for their results. */

#ifndef TT_UNIT_FIXTURE_H
#define TT_UNIT_FIXTURE_H

#include "ops/admin.h"
#include "ops/protect.h"
#include "ops/query.h"
#include "ops/rollback.h"
#include "sim/machine.h"
#include "suite.h"

#define PAGE 4096U
#define PIB (TT_MIB << 30)
#define DAY (86400 * TT_SEC)
/* How long a call may take. */
#define PATIENCE (20 * TT_SEC)
/* What read_page() gives for a read that fails. */
#define UNREADABLE (-1)
/* What recover_page() gives for a version that has expired. */
#define MISSING (-2)

extern struct tt_sim_machine g_machine;
/* Of the last task. */
extern struct tt_error g_error;
/* If set, the calls below go to this volume instead of the first, until the next restart. */
extern struct tt_volume *g_volume;

/* 16 MiB of segments, a volume of 1,024 pages, a floor of three days, no packing and no guard. */
struct tt_blueprint small_store(void);
void set_up(const struct tt_blueprint *blueprint);
void set_up_with_limits(const struct tt_blueprint *blueprint, struct tt_index_limits limits);
void tear_down(void);

struct tt_volume *volume(void);
uint64_t newest(void);
uint64_t data_pages(void);
struct tt_content content_at(uint64_t page, uint64_t seq);
/* Where on the base a content is, and where the live page is. */
uint64_t offset_of_content(uint64_t id);
uint64_t offset_of(uint64_t page);
/* Returns once the tables of every volume have all its changes. */
void seal(void);
/* The first leaps over all but the last second. */
void let_pass(uint64_t time);
void live_for(uint32_t seconds);
int restart(bool cut_power);

/* Each page is filled with one value. These return the status of the I/O. */
int write_pages(uint64_t page, uint32_t count, uint32_t value);
/* Any bytes. */
int write_page(uint64_t page, const void *bytes);
int read_bytes(uint64_t page, uint64_t seq, void *bytes);
int trim_pages(uint64_t page, uint64_t count);
int copy_bytes(uint64_t source, uint64_t offset, uint64_t length);
int flush(void);
int64_t read_page(uint64_t page, uint64_t seq);

/* Gives the task its volume, and submits it. The second also waits for it. */
void start_task(const struct tt_task_type *type, struct tt_task *task);
#define RUN_TASK(type, request) (start_task((type), &(request)->task), await_task())
int await_task(void);

struct tt_when when(const char *text);
struct tt_when when_seq(uint64_t seq);
/* The seq, or a negative errno. */
int64_t resolve(const char *text);
/* As read_page(), for a point that may be before the window. */
int64_t recover_page(uint64_t page, struct tt_when at);
int roll_back_all(uint64_t seq);
int snapshot(const char *name, bool create);
int set_policy(enum tt_setting setting, uint64_t value);

/* In the first volume's store. It does not become g_volume. */
struct tt_volume *new_volume(const char *name, uint64_t pages);
struct tt_volume *volume_named(const char *name);
int set_own_policy(enum tt_setting setting, uint64_t value);
int set_quota(uint64_t mib);
int set_keep(const char *text);
int lock_store(uint64_t seconds);

#define ASSERT_MENTIONS(text, part) CU_ASSERT_PTR_NOT_NULL(strstr(text, part))

#endif
