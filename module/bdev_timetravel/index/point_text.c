/* SPDX-License-Identifier: BSD-3-Clause */

/* Reads the points that users write, and writes times. */

#include "index/point.h"

#include "index/clock.h"

#include <ctype.h>

/* Reads between `least` and `most` digits. */
static bool
take_number(const char **text, int least, int most, int64_t *value)
{
	int digits = 0;

	for (*value = 0; digits < most && isdigit((unsigned char)**text); digits++) {
		*value = *value * 10 + (*(*text)++ - '0');
	}
	return digits >= least;
}

/* Reads one of the characters. */
static bool
take(const char **text, const char *characters)
{
	if (**text == '\0' || strchr(characters, **text) == NULL) {
		return false;
	}
	++*text;
	return true;
}

static bool
parse_age(const char *text, int64_t *age)
{
	static const struct {
		const char *name;
		int64_t length;
	} units[] = {
		{"ms", TT_MSEC},      {"s", TT_SEC},	     {"m", 60 * TT_SEC},
		{"h", 3600 * TT_SEC}, {"d", 86400 * TT_SEC}, {"w", 604800 * TT_SEC},
	};

	if (!take_number(&text, 1, 18, age)) {
		return false;
	}
	for (size_t i = 0; i < SPDK_COUNTOF(units); i++) {
		if (strcasecmp(text, units[i].name) == 0) {
			*age = spdk_min(*age, (int64_t)TT_MAX_TIME / units[i].length) *
			       units[i].length;
			return true;
		}
	}
	return false;
}

static bool
parse_date(const char **text, int64_t *seconds)
{
	int64_t year, month, day, hour, minute, second;
	struct tm fields;

	if (!(take_number(text, 4, 4, &year) && take(text, "-") &&
	      take_number(text, 2, 2, &month) && take(text, "-") && take_number(text, 2, 2, &day) &&
	      take(text, "Tt ") && take_number(text, 2, 2, &hour) && take(text, ":") &&
	      take_number(text, 2, 2, &minute) && take(text, ":") &&
	      take_number(text, 2, 2, &second))) {
		return false;
	}
	fields = (struct tm){
		.tm_year = (int)year - 1900, .tm_mon = (int)month - 1, .tm_mday = (int)day};
	*seconds = timegm(&fields) + hour * 3600 + minute * 60 + second;
	/* timegm() turns the 30th of February into a day in March. */
	return fields.tm_mon == month - 1 && fields.tm_mday == day && hour < 24 && minute < 60 &&
	       second <= 60;
}

static bool
parse_time(const char *text, int64_t *wall)
{
	int64_t seconds, micros = 0, hours = 0, minutes = 0, sign;

	if (!parse_date(&text, &seconds)) {
		return false;
	}
	if (take(&text, ".")) {
		if (!isdigit((unsigned char)*text)) {
			return false;
		}
		for (int64_t scale = TT_SEC / 10; isdigit((unsigned char)*text); scale /= 10) {
			micros += (*text++ - '0') * scale;
		}
	}
	sign = *text == '-' ? -1 : 1;
	if (!take(&text, "Zz") &&
	    !(take(&text, "+-") && take_number(&text, 2, 2, &hours) && take(&text, ":") &&
	      take_number(&text, 2, 2, &minutes) && hours < 24 && minutes < 60)) {
		return false;
	}
	*wall = (seconds - sign * (hours * 3600 + minutes * 60)) * (int64_t)TT_SEC + micros;
	return *text == '\0';
}

static bool
parse(struct tt_when *when, const char *text)
{
	if (strcasecmp(text, "now") == 0) {
		when->kind = TT_WHEN_NOW;
		return true;
	}
	if (strncasecmp(text, "seq:", 4) == 0) {
		text += 4;
		when->kind = TT_WHEN_SEQ;
		return take_number(&text, 1, 18, &when->value) && *text == '\0';
	}
	if (strncasecmp(text, "origin:", 7) == 0) {
		text += 7;
		when->kind = TT_WHEN_ORIGIN;
		return take_number(&text, 1, 18, &when->value) && *text == '\0';
	}
	if (strncasecmp(text, "snap:", 5) == 0) {
		text += 5;
		when->kind = TT_WHEN_SNAPSHOT;
		snprintf(when->snapshot, sizeof(when->snapshot), "%s", text);
		return *text != '\0' && strlen(text) < sizeof(when->snapshot);
	}
	if (take(&text, "-")) {
		when->kind = TT_WHEN_AGE;
		return parse_age(text, &when->value);
	}
	when->kind = TT_WHEN_WALL;
	return parse_time(text, &when->value);
}

int
tt_when_parse(struct tt_when *when, const char *parameter, const char *text, struct tt_error *error)
{
	*when = (struct tt_when){0};
	snprintf(when->label, sizeof(when->label), "%s '%s'", parameter,
		 tt_printable((char[TT_PRINTABLE_SIZE]){0}, text));
	if (!parse(when, text)) {
		return tt_fail(
			error, -EINVAL,
			"%s is not a point. Give now, seq:N, snap:NAME, an RFC 3339 time with "
			"its zone such as 2026-12-25T10:00:00Z, or an age such as -90s, -10m "
			"or -3d",
			when->label);
	}
	return 0;
}

const char *
tt_format_time(char text[TT_TIME_TEXT_SIZE], int64_t wall)
{
	int64_t micros = (wall % (int64_t)TT_SEC + (int64_t)TT_SEC) % (int64_t)TT_SEC;
	time_t seconds = (wall - micros) / (int64_t)TT_SEC;
	struct tm fields = {0};
	size_t length;

	gmtime_r(&seconds, &fields);
	length = strftime(text, TT_TIME_TEXT_SIZE, "%Y-%m-%dT%H:%M:%S", &fields);
	snprintf(text + length, TT_TIME_TEXT_SIZE - length, ".%06dZ", (int)micros);
	return text;
}
