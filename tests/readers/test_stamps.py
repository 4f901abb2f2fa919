from harness.readers.source import without_stamps


def test_only_the_comments_between_a_stamps_markers_are_left_out():
    stamped = b"#!/bin/sh\n# evidence: stamp case=a\n# Verified.\n\n# end evidence\n# kept\necho\n"
    assert without_stamps(stamped) == b"#!/bin/sh\n# evidence: stamp case=a\n# end evidence\n# kept\necho\n"


def test_code_between_the_markers_still_counts():
    text = b"// evidence: stamp\n// Verified.\nint n = 1;\n// end evidence\n"
    assert without_stamps(text) == text
