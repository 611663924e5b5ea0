"""Print the default of each of a project's policies, as JSON: `default_policy.py nova|placement`"""

import importlib
import json
import sys

if __name__ == "__main__":
    rules = importlib.import_module(f"{sys.argv[1]}.policies").list_rules()
    print(json.dumps({rule.name: rule.check_str for rule in rules}))
