/* SPDX-License-Identifier: BSD-3-Clause */

#include "params.h"

#include "act.h"
#include "replica/token.h"
#include "reply.h"

/* The value as the user wrote it, for a message. */
static const char *
show(char shown[TT_PRINTABLE_SIZE], const struct spdk_json_val *value)
{
	char text[TT_PRINTABLE_SIZE + 1];

	if (value->type == SPDK_JSON_VAL_ARRAY_BEGIN || value->type == SPDK_JSON_VAL_OBJECT_BEGIN) {
		return value->type == SPDK_JSON_VAL_ARRAY_BEGIN ? "[...]" : "{...}";
	}
	snprintf(text, sizeof(text), value->type == SPDK_JSON_VAL_STRING ? "\"%.*s\"" : "%.*s",
		 (int)spdk_min(value->len, TT_PRINTABLE_SIZE), (const char *)value->start);
	return tt_printable(shown, text);
}

static int
decode_flag(const char *name, const struct spdk_json_val *value, bool *flag, struct tt_error *error)
{
	char shown[TT_PRINTABLE_SIZE];

	if (spdk_json_decode_bool(value, flag) != 0) {
		return tt_fail(error, -EINVAL, "%s %s is not true or false", name,
			       show(shown, value));
	}
	return 0;
}

static int
decode_number(const struct tt_param *spec, const struct spdk_json_val *value, uint64_t *number,
	      struct tt_error *error)
{
	uint64_t most = spec->type == TT_PARAM_U32 ? UINT32_MAX : UINT64_MAX;
	char shown[TT_PRINTABLE_SIZE];

	most = spec->most != 0 ? spec->most : most;
	if (spdk_json_decode_uint64(value, number) != 0 || *number < spec->least ||
	    *number > most) {
		return tt_fail(error, -EINVAL,
			       "%s %s is not a whole number between %" PRIu64 " and %" PRIu64,
			       spec->name, show(shown, value), spec->least, most);
	}
	return 0;
}

static int
decode_array(const struct tt_param *spec, const struct spdk_json_val *value, struct tt_error *error)
{
	const struct spdk_json_val *element;
	uint64_t length = 0;

	if (value->type == SPDK_JSON_VAL_ARRAY_BEGIN) {
		TT_RPC_FOREACH(element, value) {
			length++;
		}
	}
	if (value->type != SPDK_JSON_VAL_ARRAY_BEGIN || length < spec->least ||
	    length > spec->most) {
		return tt_fail(error, -EINVAL,
			       "%s must be a list of %" PRIu64 " to %" PRIu64
			       " items, and has %" PRIu64,
			       spec->name, spec->least, spec->most, length);
	}
	*(const struct spdk_json_val **)spec->value = value;
	return 0;
}

static int
use_text(const struct tt_param *spec, const char *text, struct tt_error *error)
{
	struct tt_disk **disk = spec->value;
	char shown[TT_PRINTABLE_SIZE];

	switch (spec->type) {
	case TT_PARAM_NAME:
	case TT_PARAM_NEW_NAME:
		if (tt_name_check(spec->name, text, error) != 0 ||
		    (spec->type == TT_PARAM_NEW_NAME && tt_disk_check_new_name(text, error) != 0)) {
			return error->code;
		}
		/* fall through */
	case TT_PARAM_TEXT:
		memcpy(spec->value, text, strlen(text) + 1);
		return 0;
	case TT_PARAM_VOLUME:
	case TT_PARAM_DISK:
		*disk = (spec->type == TT_PARAM_DISK ? tt_disk_find : tt_disk_find_volume)(
			spec->name, text, error);
		return *disk != NULL ? 0 : error->code;
	case TT_PARAM_PURGED:
		*(bool *)spec->value = strcmp(text, "zero") == 0;
		if (!*(bool *)spec->value && strcmp(text, "fail") != 0) {
			return tt_fail(error, -EINVAL, "%s '%s' is not fail or zero", spec->name,
				       tt_printable(shown, text));
		}
		return 0;
	case TT_PARAM_POINT:
		return tt_when_parse(spec->value, spec->name, text, error);
	default:
		if (spdk_uuid_parse(spec->value, text) != 0) {
			return tt_fail(error, -EINVAL, "%s '%s' is not a UUID", spec->name,
				       tt_printable(shown, text));
		}
		return 0;
	}
}

static int
decode_token(const struct tt_param *spec, const struct spdk_json_val *value, struct tt_error *error)
{
	char text[TT_TOKEN_TEXT_SIZE + 1];

	snprintf(text, sizeof(text), "%.*s",
		 value->type == SPDK_JSON_VAL_STRING ? (int)value->len : 0,
		 (const char *)value->start);
	return tt_token_parse(spec->value, text, error);
}

int
tt_rpc_decode_value(const struct tt_param *spec, const struct spdk_json_val *value,
		    struct tt_error *error)
{
	char text[TT_TEXT_SIZE], shown[TT_PRINTABLE_SIZE];
	uint64_t number = 0;
	bool flag = false;
	int rc;

	switch (spec->type) {
	case TT_PARAM_FLAG:
		return decode_flag(spec->name, value, spec->value, error);
	case TT_PARAM_CHOICE:
		rc = decode_flag(spec->name, value, &flag, error);
		*(int *)spec->value = flag;
		return rc;
	case TT_PARAM_U32:
		rc = decode_number(spec, value, &number, error);
		*(uint32_t *)spec->value = number;
		return rc;
	case TT_PARAM_U64:
		return decode_number(spec, value, spec->value, error);
	case TT_PARAM_ARRAY:
		return decode_array(spec, value, error);
	case TT_PARAM_TOKEN:
		return decode_token(spec, value, error);
	default:
		if (value->type != SPDK_JSON_VAL_STRING || value->len >= sizeof(text) ||
		    memchr(value->start, '\0', value->len) != NULL) {
			return tt_fail(error, -EINVAL, "%s %s is not a string of up to %zu bytes",
				       spec->name, show(shown, value), sizeof(text) - 1);
		}
		memcpy(text, value->start, value->len);
		text[value->len] = '\0';
		return use_text(spec, text, error);
	}
}

/* -ENOKEY if the key names no setting. */
static int
decode_setting(struct tt_policy_change *change, const struct spdk_json_val *key,
	       struct tt_error *error)
{
	for (size_t i = 0; i < TT_SETTINGS; i++) {
		const struct tt_setting_info *info = &g_tt_settings[i];
		struct tt_param spec = {info->name, TT_PARAM_U64, .least = info->least,
					.most = info->most};
		bool flag = false;
		int rc;

		if (!spdk_json_strequal(key, info->name)) {
			continue;
		}
		change->given[i] = true;
		if (info->names != NULL) {
			char text[TT_TEXT_SIZE];

			spec = (struct tt_param){info->name, TT_PARAM_TEXT, .value = text};
			rc = tt_rpc_decode_value(&spec, key + 1, error);
			return rc != 0 ? rc : tt_setting_parse(info->name, text, change, error);
		}
		if (!info->is_flag) {
			return decode_number(&spec, key + 1, &change->values[i], error);
		}
		rc = decode_flag(info->name, key + 1, &flag, error);
		change->values[i] = flag;
		return rc;
	}
	return -ENOKEY;
}

static void
list_name(struct tt_error *error, const char *name)
{
	size_t length = strlen(error->message);

	snprintf(error->message + length, sizeof(error->message) - length, " %s", name);
}

static int
unknown(const struct spdk_json_val *key, const struct tt_param *specs, size_t count,
	struct tt_error *error)
{
	char shown[TT_PRINTABLE_SIZE];

	tt_fail(error, -EINVAL,
		"'%s' is not a parameter of this method. It takes:", show(shown, key));
	for (size_t i = 0; i < count; i++) {
		for (size_t j = 0; specs[i].type == TT_PARAM_POLICY && j < TT_SETTINGS; j++) {
			if (!specs[i].is_per_volume || g_tt_settings[j].is_per_volume) {
				list_name(error, g_tt_settings[j].name);
			}
		}
		if (specs[i].name != NULL) {
			list_name(error, specs[i].name);
		}
	}
	return error->code;
}

static int
decode_member(const struct spdk_json_val *key, const struct tt_param *specs, size_t count,
	      uint64_t *given, struct tt_error *error)
{
	for (size_t i = 0; i < count; i++) {
		if (specs[i].type == TT_PARAM_POLICY) {
			int rc = decode_setting(specs[i].value, key, error);

			if (rc != -ENOKEY) {
				return rc;
			}
		} else if (specs[i].name != NULL && spdk_json_strequal(key, specs[i].name)) {
			*given |= UINT64_C(1) << i;
			return tt_rpc_decode_value(&specs[i], key + 1, error);
		}
	}
	return unknown(key, specs, count, error);
}

static int
decode_statement(const struct spdk_json_val *key, char *text, struct tt_error *error)
{
	char name[TT_NAME_SIZE];

	SPDK_STATIC_ASSERT(TT_TEXT_SIZE == TT_AUDIT_TEXT_SIZE, "an act holds any text");
	snprintf(name, sizeof(name), "%.*s", (int)key->len, (const char *)key->start);
	return tt_rpc_decode_value(&(struct tt_param){name, TT_PARAM_TEXT, .value = text}, key + 1,
				   error);
}

/* The act is NULL for an object within the parameters. */
static int
decode_object(const struct spdk_json_val *object, const struct tt_param *specs, size_t count,
	      struct tt_act *act, struct tt_error *error)
{
	uint64_t given = 0;

	if (object != NULL && object->type != SPDK_JSON_VAL_OBJECT_BEGIN) {
		return tt_fail(error, -EINVAL, "parameters must come in an object, by name");
	}
	for (uint32_t at = 0; object != NULL && at < object->len;) {
		const struct spdk_json_val *key = &object[1 + at];
		char *statement = act != NULL ? tt_rpc_act_statement(act, key) : NULL;

		if (key[1].type != SPDK_JSON_VAL_NULL &&
		    (statement != NULL ? decode_statement(key, statement, error) :
					 decode_member(key, specs, count, &given, error)) != 0) {
			return error->code;
		}
		at += 1 + spdk_json_val_len(key + 1);
	}
	for (size_t i = 0; i < count; i++) {
		if (specs[i].required && (given >> i & 1) == 0) {
			return tt_fail(error, -EINVAL, "%s is missing, and is required",
				       specs[i].name);
		}
	}
	return 0;
}

int
tt_rpc_decode_element(const struct spdk_json_val *object, const struct tt_param *specs,
		      size_t count, struct tt_error *error)
{
	return decode_object(object, specs, count, NULL, error);
}

int
tt_rpc_decode_object(const struct spdk_json_val *params, const struct tt_param *specs, size_t count,
		     struct tt_error *error)
{
	const struct tt_param *audited = NULL;
	struct tt_act ignored;
	int rc;

	for (size_t i = 0; i < count; i++) {
		audited = specs[i].type == TT_PARAM_ACT ? &specs[i] : audited;
	}
	rc = decode_object(params, specs, count, audited != NULL ? audited->value : &ignored,
			   error);
	if (rc == 0 && audited != NULL) {
		tt_rpc_act_describe(audited->value, audited->least, params);
	}
	return rc;
}

bool
tt_rpc_decode(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params,
	      const struct tt_param *specs, size_t count)
{
	struct tt_error error;

	if (tt_rpc_decode_object(params, specs, count, &error) != 0) {
		tt_rpc_send_error(request, &error);
		return false;
	}
	return true;
}

struct tt_disk *
tt_rpc_decode_volume(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	struct tt_disk *disk = NULL;
	const struct tt_param specs[] = {{"name", TT_PARAM_VOLUME, &disk, .required = true}};

	return tt_rpc_decode(request, params, specs, SPDK_COUNTOF(specs)) ? disk : NULL;
}
