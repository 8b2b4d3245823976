# SPDX-License-Identifier: BSD-3-Clause
# Ways to try the product. exec lets a signal that is sent to make reach the script.

PORT := 4420

.PHONY: demo run

demo: all venv-for-build
	$(SCRIPT_ENV) exec $(PYTHON) scripts/demo.py $(OUT)/bin/tt_tgt $(BUILD)/demo

run: all venv-for-build
	$(SCRIPT_ENV) exec $(PYTHON) scripts/run.py $(OUT)/bin/tt_tgt $(BUILD)/run $(PORT)
