import re
from typing import get_args

import yaml

from headrace.runtime.lifecycle import Concern
from headrace_sandbox.reference import ROOT

FOLDER = ROOT / "deploy/prometheus"
RUNBOOK = (ROOT / "docs/operations.md").read_text()


def test_the_configuration_is_valid_and_the_alerts_pass_their_unit_tests(promtool):
    assert "SUCCESS" in promtool("check", "config", FOLDER / "prometheus.yml")
    assert "SUCCESS" in promtool("test", "rules", FOLDER / "alerts.test.yml")


def test_each_alert_has_a_test_in_which_it_fires_and_a_section_in_the_runbook():
    [group] = yaml.safe_load((FOLDER / "alerts.yml").read_text())["groups"]
    cases = yaml.safe_load((FOLDER / "alerts.test.yml").read_text())["tests"]
    checks = [check for case in cases for check in case["alert_rule_test"]]
    fired = {check["alertname"] for check in checks if check["exp_alerts"]}
    assert fired == {rule["alert"] for rule in group["rules"]}
    assert set(re.findall(r"(?m)^### (Headrace\w+)$", RUNBOOK)) == fired
    for rule in group["rules"]:
        assert rule["annotations"]["runbook"] == f"docs/operations.md#{rule['alert'].lower()}"


def test_each_concern_has_a_section_in_the_runbook():
    assert sorted(re.findall(r"(?m)^### `(\w+)`$", RUNBOOK)) == sorted(get_args(Concern))
