"""Without arguments, prints the extension's path for DuckDB's other clients. With some, it is `lake-compactor`."""

import sys

from lake_compactor import extension_path
from lake_compactor.command import main

if sys.argv[1:]:
    sys.exit(main())
print(extension_path())
