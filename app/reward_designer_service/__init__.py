"""The command and the HTTP service, with its workers and jobs. Both are thin layers over the library."""

import gc

gc.set_threshold(50_000)  # imports and large requests allocate millions of objects, but no garbage cycles
