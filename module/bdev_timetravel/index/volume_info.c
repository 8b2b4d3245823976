/* SPDX-License-Identifier: BSD-3-Clause */

#include "index/volume_info.h"

int
tt_name_check(const char *parameter, const char *name, struct tt_error *error)
{
	char shown[TT_PRINTABLE_SIZE];

	tt_printable(shown, name);
	if (name[0] == '\0' || strlen(name) >= TT_NAME_SIZE || strcmp(shown, name) != 0) {
		return tt_fail(error, -EINVAL,
			       "%s '%s' must have 1 to %u bytes, and no control characters",
			       parameter, shown, TT_NAME_SIZE - 1);
	}
	return 0;
}

int
tt_volume_check(const struct tt_volume_info *info, uint32_t page_size, struct tt_error *error)
{
	if (info->block_size != 512 && info->block_size != 4096) {
		return tt_fail(error, -EINVAL, "block_size %u is not 512 or 4096",
			       info->block_size);
	}
	if (info->size == 0 || info->size % page_size != 0 ||
	    info->size / page_size > TT_MAX_PAGES) {
		return tt_fail(error, -EINVAL, "size_mib %" PRIu64 " is not between 1 and %" PRIu64,
			       info->size / TT_MIB, TT_MAX_PAGES * page_size / TT_MIB);
	}
	return tt_name_check("name", info->name, error);
}
