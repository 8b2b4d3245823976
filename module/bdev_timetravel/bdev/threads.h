/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The SPDK threads that own stores. Each store gets one to itself, on the reactor that has the
 * fewest. A thread's I/O channels take buffers from SPDK's pools, which are small, so past a limit
 * stores share threads. Only the application thread calls these.
 */

#ifndef TT_BDEV_THREADS_H
#define TT_BDEV_THREADS_H

#include "spdk/thread.h"

/* NULL if SPDK cannot make one. */
struct spdk_thread *tt_thread_get(void);
/* Calls back once the thread is exiting, or at once if it has another store. */
void tt_thread_put(struct spdk_thread *thread, spdk_msg_fn done, void *arg);

#endif
