"""The names of the QARTOD flags in exported files."""

from analytics.core.assessment import Flag

FLAG_NAMES = {
    Flag.PASS: "pass",
    Flag.NOT_EVALUATED: "not_evaluated",
    Flag.SUSPECT: "suspect",
    Flag.FAIL: "fail",
    Flag.MISSING: "missing",
}
