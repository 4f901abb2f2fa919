"""The wall clock, for work that waits for its next second. Call these through the module, so tests can replace them."""

import time

now = time.time
sleep = time.sleep
