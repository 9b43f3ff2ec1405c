def test_conformance(conformance_check):  # opsdk's pytest plugin makes a test of each check.
    conformance_check()
