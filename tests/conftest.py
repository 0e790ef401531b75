import os

# Set before numba is imported, here and in every process that the tests start.
os.environ.setdefault("NUMBA_BOUNDSCHECK", "1")
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"

from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick", deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")
