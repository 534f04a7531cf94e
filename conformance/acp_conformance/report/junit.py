"""The report as JUnit XML: one test suite per protocol version, and one test case per rule.

It is valid against `junit-10.xsd` of the Jenkins xUnit plugin.
"""

from xml.etree import ElementTree as xml

from acp_conformance.report.model import STATUS_TITLES, Report, RuleResult
from acp_conformance.report.terminal import describe_regression, format_rule_details

_PROPERTIES = ("harness", "command", "subject", "protocol_version", "spec_revision")
_COUNTED_TAGS = {
    "tests": "testcase",
    "failures": "failure",
    "errors": "error",
    "skipped": "skipped",
}


def render_junit(report: Report) -> bytes:
    """Return the document. Known failures and rules without a verdict are skipped test cases."""
    root = xml.Element("testsuites", name="acp-harness")
    root.extend([_build_suite(version_report) for version_report in report.all_versions])
    for element in (root, *root):
        for attribute, tag in _COUNTED_TAGS.items():
            element.set(attribute, str(len(element.findall(f".//{tag}"))))
        element.set("time", str(report.seconds))
    del root.attrib["skipped"]  # The schema allows it on `testsuite` only.
    xml.indent(root)
    document: bytes = xml.tostring(root, encoding="utf-8", xml_declaration=True)
    return document + b"\n"


def _build_suite(report: Report) -> xml.Element:
    # CI systems merge tests by class name and name, so each subcommand and version has a package.
    suffix = f"-v{report.protocol_version}" if report.protocol_version > 1 else ""
    tool = report.tool.removesuffix("-client")
    package = f"acp{'' if tool == 'check' else f'-{tool}'}{suffix}.{report.side}"
    suite = xml.Element("testsuite", name=f"acp-harness {report.tool}{suffix}")
    properties = xml.SubElement(suite, "properties")
    for name in _PROPERTIES:
        xml.SubElement(properties, "property", name=name, value=str(getattr(report, name) or ""))
    for number, problem in enumerate(report.problems, 1):
        name = "run" if number == 1 else f"run-{number}"
        case = xml.SubElement(suite, "testcase", classname=package, name=name)
        xml.SubElement(case, "error", message=problem.message).text = problem.traceback
    suite.extend([_build_case(report, rule, package) for rule in report.rules])
    return suite


def _build_case(report: Report, rule: RuleResult, package: str) -> xml.Element:
    classname = f"{package}.{rule.id.partition('.')[0]}"
    case = xml.Element("testcase", classname=classname, name=rule.id, time="0")
    if rule.new_failures:
        first = rule.new_failures[0]
        message = f"expected {first.expected}, got {first.got}"
        failure = xml.SubElement(case, "failure", message=message, type=first.level)
        failure.text = format_rule_details(report, rule)
        return case
    if rule.id in report.no_longer_exercised:
        xml.SubElement(case, "failure", message=describe_regression(rule), type="not-exercised")
    elif rule.is_known:
        xml.SubElement(case, "skipped", message="known failure, accepted by the baseline")
    elif rule.reason:
        message = f"{STATUS_TITLES[rule.status]}: {rule.skip_description}"
        xml.SubElement(case, "skipped", message=message)
    if rule.failures:
        xml.SubElement(case, "system-out").text = format_rule_details(report, rule)
    return case
