"""Prints how many rows delta-rs reads from a table."""

import sys

from deltalake import DeltaTable

print(DeltaTable(sys.argv[1]).to_pyarrow_table().num_rows)
