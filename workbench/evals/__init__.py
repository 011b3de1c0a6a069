"""This package measures presets on suites of cases: it evaluates one, compares several, or tunes one."""
