"""`ralphterm doctor`: checks that a run can work here."""
