/* SPDX-License-Identifier: BSD-3-Clause */

#include "space/keep.h"

#include "space/policy.h"

/* Periods are counted from the first Monday of 1970, so days begin at midnight UTC, and weeks on
 * Mondays. */
#define ORIGIN (INT64_C(4) * 86400 * (int64_t)TT_SEC)

static const struct {
	char letter;
	uint32_t seconds;
} g_units[] = {{'w', 7 * 86400}, {'d', 86400}, {'h', 3600}, {'m', 60}, {'s', 1}};

static bool
is_valid(uint64_t count, uint64_t period_sec)
{
	return count - 1 < TT_MAX_KEEP_POINTS && period_sec - 1 < TT_CENTURY_SEC / count;
}

static const char *
skip_spaces(const char *text)
{
	return text + strspn(text, " \t");
}

/* 0 if there is none. */
static uint64_t
take_number(const char **text)
{
	uint64_t number = 0;

	for (*text = skip_spaces(*text); isdigit((unsigned char)**text); ++*text) {
		number = spdk_min(number * 10 + (**text - '0'), UINT32_MAX);
	}
	*text = skip_spaces(*text);
	return number;
}

/* Returns what is wrong, or NULL. */
static const char *
take_rule(const char **text, struct tt_keep_rule *rule)
{
	uint64_t count = take_number(text), period;

	if (tolower((unsigned char)**text) != 'x') {
		return "each part must be a count, an x and a period";
	}
	++*text;
	period = take_number(text);
	if (**text == 'M') {
		return "M could mean minutes or months. Give m for minutes, or 4w for about a month";
	}
	for (size_t i = 0; i < SPDK_COUNTOF(g_units); i++) {
		if (tolower((unsigned char)**text) == g_units[i].letter) {
			*text = skip_spaces(*text + 1);
			*rule = (struct tt_keep_rule){count, period * g_units[i].seconds};
			return is_valid(count, period * g_units[i].seconds) ?
				       NULL :
				       "a count must be 1 to 1000, and a period at least 1, with at most 100 years in all";
		}
	}
	return "a period must be a whole number and one of s, m, h, d and w";
}

static const char *
add_rule(struct tt_keep *keep, struct tt_keep_rule rule)
{
	uint32_t place = 0, points = rule.count;

	for (uint32_t i = 0; i < keep->count; i++) {
		if (keep->rules[i].period_sec == rule.period_sec) {
			return "it has the same period twice";
		}
		place += keep->rules[i].period_sec < rule.period_sec;
		points += keep->rules[i].count;
	}
	if (keep->count == TT_MAX_KEEP_RULES || points > TT_MAX_KEEP_POINTS) {
		return "it may have at most 8 parts, and 1000 points in all";
	}
	memmove(&keep->rules[place + 1], &keep->rules[place],
		(keep->count++ - place) * sizeof(rule));
	keep->rules[place] = rule;
	return NULL;
}

int
tt_keep_parse(struct tt_keep *keep, const char *text, struct tt_error *error)
{
	const char *next = skip_spaces(text), *fault = NULL;
	char shown[TT_PRINTABLE_SIZE];

	*keep = (struct tt_keep){0};
	for (bool has_more = *next != '\0'; has_more && fault == NULL; next += has_more) {
		struct tt_keep_rule rule;

		fault = take_rule(&next, &rule);
		fault = fault != NULL ? fault : add_rule(keep, rule);
		has_more = *next == ',';
	}
	if (fault == NULL && *next != '\0') {
		fault = "a period's unit is one letter, and commas go between the parts";
	}
	return fault == NULL ?
		       0 :
		       tt_fail(error, -EINVAL,
			       "keep '%s' is not valid: %s. An example is 24x1h,30x1d,12x4w",
			       tt_printable(shown, text), fault);
}

const char *
tt_keep_text(char text[TT_KEEP_TEXT_SIZE], const struct tt_keep *keep)
{
	size_t length = 0;

	text[0] = '\0';
	for (const struct tt_keep_rule *rule = keep->rules; rule < keep->rules + keep->count;
	     rule++) {
		size_t unit = 0;

		while (rule->period_sec % g_units[unit].seconds != 0) {
			unit++;
		}
		length += snprintf(text + length, TT_KEEP_TEXT_SIZE - length, "%s%ux%u%c",
				   length > 0 ? "," : "", rule->count,
				   rule->period_sec / g_units[unit].seconds, g_units[unit].letter);
	}
	return text;
}

bool
tt_keep_is_covered(const struct tt_keep *from, const struct tt_keep *to)
{
	for (uint32_t i = 0; i < from->count; i++) {
		bool is_covered = false;

		for (uint32_t j = 0; j < to->count; j++) {
			is_covered |= from->rules[i].period_sec % to->rules[j].period_sec == 0 &&
				      tt_keep_life(to->rules[j]) >= tt_keep_life(from->rules[i]);
		}
		if (!is_covered) {
			return false;
		}
	}
	return true;
}

int64_t
tt_keep_next(struct tt_keep_rule rule, int64_t after)
{
	int64_t period = (int64_t)(rule.period_sec * TT_SEC);

	return after - ((after - ORIGIN) % period + period) % period + period;
}

void
tt_keep_encode(const struct tt_keep *keep, struct tt_encoder *out)
{
	tt_put(out, keep->count, 1);
	for (uint32_t i = 0; i < keep->count; i++) {
		tt_put(out, keep->rules[i].count, 2);
		tt_put(out, keep->rules[i].period_sec, 4);
	}
}

bool
tt_keep_decode(struct tt_keep *keep, struct tt_decoder *in)
{
	*keep = (struct tt_keep){0};
	for (uint32_t left = tt_get(in, 1); left > 0; left--) {
		struct tt_keep_rule rule = {.count = tt_get(in, 2)};

		rule.period_sec = tt_get(in, 4);
		if (!is_valid(rule.count, rule.period_sec) || add_rule(keep, rule) != NULL) {
			return false;
		}
	}
	return true;
}
