"""Python runs this as each process of a test starts, since its folder is in PYTHONPATH.

Servers such as MLflow's and Dask's would spend much of their start searching their libraries'
objects for garbage. benchledger's own processes raise the threshold themselves.
"""

import gc

gc.set_threshold(100_000)
