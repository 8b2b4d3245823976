# SPDX-License-Identifier: BSD-3-Clause
"""What `timekits vm` does for a libvirt guest. Only hypervisor.py knows libvirt's binding."""
