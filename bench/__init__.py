"""Times the compactor beside other compactors, on the same lakes in one run."""
