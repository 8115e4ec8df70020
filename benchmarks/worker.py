"""Call one function in a fresh process: worker.py MODULE FUNCTION ARGUMENTS_JSON RESULT_FILE."""

import json
import sys
from importlib import import_module
from pathlib import Path

if __name__ == "__main__":
    # Last on the path, so that a baseline interpreter imports its own release of the package.
    sys.path.append(str(Path(__file__).parents[1]))
    module_name, function_name, arguments, result_path = sys.argv[1:]
    result = getattr(import_module(module_name), function_name)(*json.loads(arguments))
    Path(result_path).write_text(json.dumps(result, default=lambda value: value.tolist()))
