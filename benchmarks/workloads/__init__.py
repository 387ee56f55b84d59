"""The table of workloads: every module here contributes its `WORKLOADS`."""
