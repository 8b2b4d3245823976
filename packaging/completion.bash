# SPDX-License-Identifier: BSD-3-Clause
# Installed under the names of both timekits and tt_rpc. Each answers for itself, by argcomplete.
eval "$(register-python-argcomplete timekits tt_rpc)"
