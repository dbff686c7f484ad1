"""The bundle: the folder that deploys a workload's tuning, with its report. See docs/tune.md."""
