"""The only keys of a config that are neither subject nor yardstick. An edit to any other is never skipped."""

HARMLESS_KEYS = {
    "version": "names the config's format, and every format is read into the same values",
    "renamed_from": "only says which of the base's suites this one is compared with",
    "concurrency": "sets how many calls are in flight, and no request or reply shows that",
    "retries": "concerns only calls that got no reply, whose cases are errored and never scored",
}
