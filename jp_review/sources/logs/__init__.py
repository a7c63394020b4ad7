"""Discovery, incremental reading, snapshots and sharing of other programs' logs."""
