"""The `auto` solver's methods. They loop in Python and factorise in LAPACK; `fitting.fit` picks one."""
