# SPDX-License-Identifier: BSD-3-Clause
"""The parts of timekits watch.

One thread looks at the target (target.py) and words what it finds (messages.py). Each destination
(destinations.py) has a saved outbox with a thread of its own (outbox.py), so that none waits for
another. /metrics (server.py) is made from the last look, and never waits for the target.
"""
