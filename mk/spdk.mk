# SPDX-License-Identifier: BSD-3-Clause
# Which SPDK to use, and how to link with it.

SPDK := $(abspath $(or $(patsubst ~/%,$(HOME)/%,$(SPDK_ROOT)),$(CACHE)/spdk))

.PHONY: spdk build-packages check-host

check-host:
	CC='$(CC)' scripts/check-host.sh $(if $(SPDK_ROOT),,$(SPDK))
	$(if $(SPDK_ROOT),scripts/check-spdk.sh $(SPDK))

build-packages: check-host
	scripts/install-packages.sh python build $(if $(SPDK_ROOT),,spdk)

spdk: build-packages
	$(if $(SPDK_ROOT),,scripts/get-spdk.sh $(SPDK))

# Names the SPDK in use, for the scripts and tests. It is rewritten only when that changes, which
# rebuilds everything.
SPDK_STAMP := $(BUILD)/spdk-root

$(sort $(SPDK_STAMP) $(OUT)/spdk-root): spdk
	mkdir -p $(@D)
	echo $(SPDK) | cmp -s - $@ || echo $(SPDK) >$@

# Programs depend on these, so that they follow an SPDK that is rebuilt in place.
SPDK_ARCHIVES := $(wildcard $(SPDK)/build/lib/*.a)

# The rest is expanded in recipes only, because SPDK may not exist before they run.
spdk_libs = $(shell PKG_CONFIG_PATH=$(SPDK)/build/lib/pkgconfig:$$PKG_CONFIG_PATH \
	pkg-config --libs $(1))

SPDK_SYSTEM_LIBS = $(call spdk_libs,--static spdk_syslibs) -llzf

# An SPDK of the user's own may have been configured without vhost. It is the SCSI subsystem that
# removes controllers at shutdown, of either kind.
SPDK_VHOST = $(if $(wildcard $(SPDK)/build/lib/libspdk_event_vhost_blk.a), \
	spdk_event_vhost_blk spdk_event_vhost_scsi)

# Subsystems and modules register from constructors that nothing refers to, hence whole archives.
SPDK_APP_LIBS = -L$(dir $(VHOST_LIBRARY)) -L$(dir $(ACCEL_LIBRARY)) -Wl,--whole-archive,-Bstatic \
	$(call spdk_libs,spdk_event spdk_event_bdev spdk_event_nvmf spdk_bdev_modules \
		spdk_sock_modules spdk_keyring_modules spdk_env_dpdk spdk_conf $(SPDK_VHOST) \
		spdk_event_scheduler spdk_scheduler_modules) \
	-Wl,--no-whole-archive,-Bdynamic $(SPDK_SYSTEM_LIBS)

SPDK_UTIL_LIBS = -Wl,-Bstatic $(call spdk_libs,spdk_util spdk_log) -Wl,-Bdynamic \
	$(SPDK_SYSTEM_LIBS)
