# The stored project holds user code, which --doctest-modules would import.
collect_ignore = ["stored_0_2_0"]
