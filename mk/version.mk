# SPDX-License-Identifier: BSD-3-Clause
# Gives the programs in app/ the version that pyproject.toml names, as the string TT_VERSION.

VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' pyproject.toml 2>/dev/null)
LANGUAGE_FLAGS += -DTT_VERSION='"$(VERSION)"'

# Named after the version, so that no other change of pyproject.toml compiles anything.
VERSION_STAMP := $(OUT)/obj/version/$(VERSION)

$(VERSION_STAMP): | $(SPDK_STAMP)
	rm -rf $(@D)
	mkdir -p $(@D)
	touch $@

$(call objects,$(wildcard app/*.c app/*/*.c)): $(VERSION_STAMP)
