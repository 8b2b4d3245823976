/* SPDX-License-Identifier: BSD-3-Clause */

#include "store/run.h"

#define WORD_BITS 32U
#define MIN_GROWTH 8U

/* The parts of the data, in their order. */
enum part {
	SUMS,
	MEMBERS,
	FIRST_COUNT,
	PARTS = FIRST_COUNT + TT_COUNTS,
};

/* In words, for so many pages. */
static inline uint32_t
part_size(struct tt_run_shape shape, enum part part, uint32_t pages)
{
	if (part == SUMS) {
		return (pages + (1U << shape.sum_shift) - 1) >> shape.sum_shift;
	}
	if (part >= FIRST_COUNT) {
		return SPDK_CEIL_DIV(pages * shape.widths[part - FIRST_COUNT], WORD_BITS);
	}
	return shape.members == TT_MEMBERS_ALL ? 0 :
	       shape.members == TT_MEMBERS_LISTED ?
						 SPDK_CEIL_DIV(pages, 2) :
						 SPDK_CEIL_DIV(1U << shape.extent_shift, WORD_BITS);
}

static inline uint32_t
part_start(struct tt_run_shape shape, enum part part)
{
	uint32_t start = 0;

	for (enum part before = SUMS; before < part; before++) {
		start += part_size(shape, before, shape.capacity);
	}
	return start;
}

static inline uint32_t
get_field(const uint32_t *words, uint32_t width, uint32_t index)
{
	return words[index * width / WORD_BITS] >> index * width % WORD_BITS &
	       UINT32_MAX >> (WORD_BITS - width);
}

static inline void
set_field(uint32_t *words, uint32_t width, uint32_t index, uint32_t value)
{
	words[index * width / WORD_BITS] ^= (get_field(words, width, index) ^ value)
					    << index * width % WORD_BITS;
}

static uint32_t
offset_of(const struct tt_run *run, uint64_t id)
{
	return id & ((1U << run->shape.extent_shift) - 1);
}

size_t
tt_run_size(struct tt_run_shape shape)
{
	return sizeof(struct tt_run) + part_start(shape, PARTS) * sizeof(uint32_t);
}

static bool
find_listed(const uint32_t *list, uint32_t count, uint32_t offset, uint32_t *index)
{
	*index = 0;
	for (uint32_t left = count; left > 1; left -= left / 2) {
		*index += get_field(list, 16, *index + left / 2) <= offset ? left / 2 : 0;
	}
	return get_field(list, 16, *index) == offset;
}

static bool
find_mapped(const uint32_t *bits, uint32_t offset, uint32_t *index)
{
	if (get_field(bits, 1, offset) == 0) {
		return false;
	}
	*index = __builtin_popcount(bits[offset / WORD_BITS] & ((1U << offset % WORD_BITS) - 1));
	for (uint32_t word = 0; word < offset / WORD_BITS; word++) {
		*index += __builtin_popcount(bits[word]);
	}
	return true;
}

bool
tt_run_find(const struct tt_run *run, uint64_t id, uint32_t *index)
{
	uint32_t count = __atomic_load_n(&run->count, __ATOMIC_ACQUIRE);
	const uint32_t *members = run->data + part_start(run->shape, MEMBERS);

	if (run->shape.members == TT_MEMBERS_ALL) {
		*index = id - run->first_id;
		return id - run->first_id < count;
	}
	return run->shape.members == TT_MEMBERS_LISTED ?
		       find_listed(members, count, offset_of(run, id), index) :
		       find_mapped(members, offset_of(run, id), index);
}

static uint32_t
nth_bit(const uint32_t *bits, uint32_t index)
{
	uint32_t word = 0, left;

	for (; index >= (uint32_t)__builtin_popcount(bits[word]); word++) {
		index -= __builtin_popcount(bits[word]);
	}
	for (left = bits[word]; index > 0; index--) {
		left &= left - 1;
	}
	return word * WORD_BITS + __builtin_ctz(left);
}

uint64_t
tt_run_id(const struct tt_run *run, uint32_t index)
{
	const uint32_t *members = run->data + part_start(run->shape, MEMBERS);

	if (run->shape.members == TT_MEMBERS_ALL) {
		return run->first_id + index;
	}
	return run->first_id - offset_of(run, run->first_id) +
	       (run->shape.members == TT_MEMBERS_LISTED ? get_field(members, 16, index) :
							  nth_bit(members, index));
}

static void
set_member(struct tt_run *run, uint32_t index, uint64_t id)
{
	uint32_t *members = run->data + part_start(run->shape, MEMBERS);

	if (run->shape.members == TT_MEMBERS_LISTED) {
		set_field(members, 16, index, offset_of(run, id));
	} else if (run->shape.members == TT_MEMBERS_MAPPED) {
		set_field(members, 1, offset_of(run, id), 1);
	}
}

uint32_t
tt_run_count(const struct tt_run *run, enum tt_count kind, uint32_t index)
{
	uint32_t width = run->shape.widths[kind];

	return width == 0 ? run->shape.same[kind] :
			    get_field(run->data + part_start(run->shape, FIRST_COUNT + kind), width,
				      index);
}

void
tt_run_set_count(struct tt_run *run, enum tt_count kind, uint32_t index, uint32_t value)
{
	if (run->shape.widths[kind] > 0) {
		set_field(run->data + part_start(run->shape, FIRST_COUNT + kind),
			  run->shape.widths[kind], index, value);
	}
}

void
tt_run_prefetch_counts(const struct tt_run *run, uint32_t index)
{
	for (enum tt_count kind = 0; kind < TT_COUNTS; kind++) {
		__builtin_prefetch(run->data + part_start(run->shape, FIRST_COUNT + kind) +
				   index * run->shape.widths[kind] / WORD_BITS);
	}
}

static void
copy_part(struct tt_run *to, const struct tt_run *from, enum part part)
{
	memcpy(to->data + part_start(to->shape, part), from->data + part_start(from->shape, part),
	       part_size(from->shape, part, from->count) * sizeof(uint32_t));
}

/* One edit may widen the counts of thousands of runs, so this goes a word at a time. */
static void
widen_counts(struct tt_run *to, const struct tt_run *from, enum tt_count kind)
{
	const uint32_t *old = from->data + part_start(from->shape, FIRST_COUNT + kind);
	uint32_t *counts = to->data + part_start(to->shape, FIRST_COUNT + kind);
	uint32_t old_width = from->shape.widths[kind], width = to->shape.widths[kind];
	uint32_t each = WORD_BITS / width, ones = UINT32_MAX / (UINT32_MAX >> (WORD_BITS - width));

	for (uint32_t first = 0; first < from->count; first += each) {
		uint32_t pages = spdk_min(each, from->count - first), word = 0;

		if (old_width == 0) {
			word = from->shape.same[kind] * ones & ((UINT64_C(1) << pages * width) - 1);
		}
		for (uint32_t i = 0; old_width > 0 && i < pages; i++) {
			word |= get_field(old, old_width, first + i) << i * width;
		}
		*counts++ = word;
	}
}

struct tt_run *
tt_run_reshaped(const struct tt_run *run, struct tt_run_shape shape)
{
	struct tt_run *copy = tt_must_alloc(tt_run_size(shape));

	*copy = *run;
	copy->shape = shape;
	copy_part(copy, run, SUMS);
	if (shape.members == run->shape.members) {
		copy_part(copy, run, MEMBERS);
	}
	for (uint32_t i = 0; shape.members != run->shape.members && i < run->count; i++) {
		set_member(copy, i, tt_run_id(run, i));
	}
	for (enum tt_count kind = 0; kind < TT_COUNTS; kind++) {
		if (shape.widths[kind] == run->shape.widths[kind]) {
			copy_part(copy, run, FIRST_COUNT + kind);
		} else {
			widen_counts(copy, run, kind);
		}
	}
	return copy;
}

struct tt_run_shape
tt_run_shape_to_append(const struct tt_run *run, uint64_t id)
{
	struct tt_run_shape shape = run->shape;
	uint32_t extent_size = 1U << shape.extent_shift;

	if (run->count == shape.capacity) {
		shape.capacity += spdk_min(spdk_max(run->count / 4U, MIN_GROWTH),
					   extent_size - offset_of(run, id));
	}
	if (shape.members != TT_MEMBERS_ALL || id != run->first_id + run->count) {
		shape.members =
			shape.capacity * 16U < extent_size ? TT_MEMBERS_LISTED : TT_MEMBERS_MAPPED;
	}
	return shape;
}

struct tt_run_shape
tt_run_shape_to_count(struct tt_run_shape shape, enum tt_count kind, uint32_t value)
{
	uint64_t most = shape.widths[kind] == 0 ? spdk_max(value, shape.same[kind]) : value;

	if (shape.widths[kind] == 0 && value == shape.same[kind]) {
		return shape;
	}
	while (shape.widths[kind] == 0 || most >> shape.widths[kind] != 0) {
		shape.widths[kind] = spdk_max(2 * shape.widths[kind], 1);
	}
	return shape;
}

void
tt_run_append(struct tt_run *run, uint64_t id)
{
	assert(run->count < run->shape.capacity);
	set_member(run, run->count, id);
	__atomic_store_n(&run->count, run->count + 1, __ATOMIC_RELEASE);
}

static uint64_t
counted(const struct tt_run *run, enum tt_count kind, uint32_t index)
{
	const uint32_t *counts = run->data + part_start(run->shape, FIRST_COUNT + kind);
	uint32_t width = run->shape.widths[kind], pages = spdk_min(run->count - index, 64U);
	uint64_t bits = width == 0 && run->shape.same[kind] != 0 ? UINT64_MAX : 0;

	if (width == 1) {
		bits = counts[index / WORD_BITS] |
		       (pages > WORD_BITS ? (uint64_t)counts[index / WORD_BITS + 1] << WORD_BITS :
					    0);
	}
	for (uint32_t i = 0; width > 1 && i < pages; i++) {
		bits |= (uint64_t)(get_field(counts, width, index + i) != 0) << i;
	}
	return bits & UINT64_MAX >> (64 - pages);
}

uint64_t
tt_run_held(const struct tt_run *run, uint32_t index)
{
	return counted(run, TT_HOLDERS, index);
}

uint32_t
tt_run_tally(const struct tt_run *run, enum tt_count kind)
{
	uint32_t pages = 0;

	for (uint32_t index = 0; index < run->count; index += 64) {
		pages += __builtin_popcountll(counted(run, kind, index));
	}
	return pages;
}

uint64_t
tt_run_total(const struct tt_run *run, enum tt_count kind)
{
	uint64_t total = 0;

	if (run->shape.widths[kind] <= 1) {
		return (uint64_t)tt_run_tally(run, kind) *
		       (run->shape.widths[kind] == 0 ? run->shape.same[kind] : 1);
	}
	for (uint32_t i = 0; i < run->count; i++) {
		total += tt_run_count(run, kind, i);
	}
	return total;
}

void
tt_run_save(const struct tt_run *run, struct tt_encoder *out)
{
	tt_put(out, run->first_id, 8);
	tt_put(out, run->location, 6);
	tt_put(out, run->count, 2);
	tt_put(out, run->shape.members, 1);
	for (enum tt_count kind = 0; kind < TT_COUNTS; kind++) {
		tt_put(out, run->shape.widths[kind], 1);
		tt_put(out, run->shape.same[kind], 1);
	}
	for (enum part part = SUMS; part < PARTS; part++) {
		const uint32_t *words = run->data + part_start(run->shape, part);

		for (uint32_t i = 0, size = part_size(run->shape, part, run->count); i < size;
		     i++) {
			tt_put(out, words[i], 4);
		}
	}
}

static bool
members_are_sound(const struct tt_run *run)
{
	const uint32_t *members = run->data + part_start(run->shape, MEMBERS);
	uint32_t extent_size = 1U << run->shape.extent_shift, listed = 0;

	if (run->shape.members == TT_MEMBERS_ALL) {
		return offset_of(run, run->first_id) + run->count <= extent_size;
	}
	if (run->shape.members == TT_MEMBERS_MAPPED) {
		for (uint32_t word = 0; word < part_size(run->shape, MEMBERS, 0); word++) {
			listed += __builtin_popcount(members[word]);
		}
		return listed == run->count && nth_bit(members, listed - 1) < extent_size;
	}
	for (uint32_t i = 1; i < run->count; i++) {
		if (get_field(members, 16, i - 1) >= get_field(members, 16, i)) {
			return false;
		}
	}
	return get_field(members, 16, run->count - 1) < extent_size;
}

struct tt_run *
tt_run_load(struct tt_decoder *in, struct tt_run_shape shape)
{
	uint64_t first_id = tt_get(in, 8), location = tt_get(in, 6);
	struct tt_run *run;
	bool is_sound;

	shape.capacity = tt_get(in, 2);
	shape.members = tt_get(in, 1);
	is_sound = shape.capacity - 1U < 1U << shape.extent_shift &&
		   shape.members <= TT_MEMBERS_MAPPED;
	for (enum tt_count kind = 0; kind < TT_COUNTS; kind++) {
		shape.widths[kind] = tt_get(in, 1);
		shape.same[kind] = tt_get(in, 1);
		is_sound &= shape.widths[kind] == 0 || (spdk_u32_is_pow2(shape.widths[kind]) &&
							shape.widths[kind] <= WORD_BITS);
	}
	if (!is_sound || in->overrun) {
		return NULL;
	}
	run = tt_must_alloc(tt_run_size(shape));
	*run = (struct tt_run){.first_id = first_id,
			       .location = location,
			       .count = shape.capacity,
			       .shape = shape};
	for (uint32_t i = 0, size = part_start(shape, PARTS); i < size; i++) {
		run->data[i] = tt_get(in, 4);
	}
	run->held = tt_run_tally(run, TT_HOLDERS);
	if (in->overrun || run->held == 0 || !members_are_sound(run)) {
		free(run);
		return NULL;
	}
	return run;
}
