# SPDX-License-Identifier: BSD-3-Clause
# The programs link SPDK's accel library with the crypto bdev added, in place of the original.

ACCEL_LIBRARY := $(OUT)/obj/accel/libspdk_accel.a

# As SPDK compiles it.
ACCEL_FLAGS := -std=gnu11 -D_GNU_SOURCE -DNDEBUG -pthread -fno-strict-aliasing -fstack-protector

$(ACCEL_LIBRARY): mk/crypto.mk scripts/add-crypto.sh $(SPDK_STAMP) $(SPDK_ARCHIVES)
	echo "  AR    $@"
	scripts/add-crypto.sh $(SPDK) $@ $(CC) $(ACCEL_FLAGS) $(CFLAGS)

$(PROGRAMS): $(ACCEL_LIBRARY)
