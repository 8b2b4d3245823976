/* SPDX-License-Identifier: BSD-3-Clause */

/* The little that every CUnit program here needs. */

#ifndef TT_UNIT_SUITE_H
#define TT_UNIT_SUITE_H

#include "util/env.h"

#include <CUnit/Basic.h>

#define TEST(function)              \
	{                           \
#function, function \
	}

/* Returns the exit code. */
static inline int
run_suite(const char *name, CU_TestInfo *tests)
{
	CU_SuiteInfo suites[] = {{.pName = name, .pTests = tests}, CU_SUITE_INFO_NULL};
	unsigned int failures = 1;

	setvbuf(stdout, NULL, _IONBF, 0);
	if (CU_initialize_registry() == CUE_SUCCESS && CU_register_suites(suites) == CUE_SUCCESS) {
		CU_basic_set_mode(CU_BRM_VERBOSE);
		CU_basic_run_tests();
		failures = CU_get_number_of_failures();
	}
	CU_cleanup_registry();
	return failures != 0;
}

#endif
