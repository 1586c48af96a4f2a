"""Statistical tests, intervals and models, as functions of arrays that do no I/O."""
