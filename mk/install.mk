# SPDX-License-Identifier: BSD-3-Clause
# The module as a library, and the ways to put the product on a machine.

PREFIX := /usr/local
SYSCONFDIR := $(if $(filter /usr /usr/,$(PREFIX)),/etc,$(PREFIX)/etc)
DEB_MAINTAINER := The bdev_timetravel authors
# If this make has to build SPDK first, DPDK's own install step would obey them.
unexport DESTDIR PREFIX

SHIPPED_PROGRAMS := $(sort $(basename $(notdir $(wildcard app/tt_*))))

# Not in build/lib, all of which setuptools would put in the wheel.
LIBRARY := $(OUT)/obj/libbdev_timetravel.a
PUBLIC_SYMBOL := tt_enable_nvme_flush

# Modules and RPCs register from constructors that nothing refers to, so a linker would drop them.
# As one object they all come with the one symbol that the pkg-config file asks for.
$(LIBRARY): $(call objects,$(MODULE_SOURCES)) mk/install.mk
	echo "  AR    $@"
	$(LD) -r $(filter %.o,$^) -o $(@:.a=.o)
	objcopy --keep-global-symbol=$(PUBLIC_SYMBOL) $(@:.a=.o)
	$(AR) rcs $@ $(@:.a=.o)

all: $(LIBRARY)

PACKAGING_ENV = OUT='$(OUT)' SPDK='$(SPDK)' VERSION='$(VERSION)' PROGRAMS='$(SHIPPED_PROGRAMS)' \
	LIBRARY='$(LIBRARY)' LIBRARY_FLAGS='-Wl,--undefined=$(PUBLIC_SYMBOL)$(if \
	$(filter 1,$(SANITIZE)), $(SANITIZERS))'
LOCATION_ENV = DESTDIR='$(DESTDIR)' PREFIX='$(PREFIX)' SYSCONFDIR='$(SYSCONFDIR)'
DEB_FOLDER := $(OUT)

.PHONY: install uninstall deb

install: all
	$(PACKAGING_ENV) $(LOCATION_ENV) packaging/files.sh install

uninstall:
	$(PACKAGING_ENV) $(LOCATION_ENV) packaging/files.sh uninstall

deb: all
	$(PACKAGING_ENV) CC='$(CC)' packaging/debian/build.sh '$(DEB_FOLDER)' "$(DEB_MAINTAINER)"
