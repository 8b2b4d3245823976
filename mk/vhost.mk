# SPDX-License-Identifier: BSD-3-Clause
# The programs link SPDK's vhost library with our fixes, in place of the original.

VHOST_LIBRARY := $(OUT)/obj/vhost/libspdk_vhost.a

# As SPDK compiles it. Its asserts are off, since a guest can reach some, and a guest's
# descriptors need not be aligned.
VHOST_FLAGS := -std=gnu11 -D_GNU_SOURCE -DNDEBUG -DALLOW_EXPERIMENTAL_API -pthread \
	-fno-strict-aliasing -fstack-protector -fno-sanitize=alignment

$(VHOST_LIBRARY): $(wildcard mk/vhost-patches/*.patch) mk/vhost.mk scripts/patch-vhost.sh \
		$(SPDK_STAMP) $(SPDK_ARCHIVES)
	echo "  PATCH $@"
	scripts/patch-vhost.sh $(SPDK) $@ $(CC) $(VARIANT_FLAGS) $(VHOST_FLAGS) $(CFLAGS)

$(PROGRAMS): $(VHOST_LIBRARY)
