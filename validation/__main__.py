"""Run every `check_*` generator in this package, or those whose `module.name` contains one of the arguments."""

import importlib
import pkgutil
import sys
import time

import validation


def main(patterns: list[str]) -> int:
    """Run the checks that match `patterns`. Return 1 if a metric is out of bounds or no check matches, else 0."""
    failure_count = check_count = 0
    for module in pkgutil.iter_modules(validation.__path__):
        for name, check in vars(importlib.import_module(f"validation.{module.name}")).items():
            title = f"{module.name}.{name}"
            if not name.startswith("check_") or not any(part in title for part in patterns or [""]):
                continue
            print(f"\n{title}", flush=True)
            start_time = time.monotonic()
            for metric in check():
                print(f"  {metric}", flush=True)
                failure_count += not metric.is_within_bounds()
            print(f"  ({time.monotonic() - start_time:.0f} s)")
            check_count += 1
    print(f"\n{check_count} checks ran; {failure_count} metrics are out of bounds.")
    return 1 if failure_count or not check_count else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
