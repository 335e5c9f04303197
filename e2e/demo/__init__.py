"""`make demo`: etcd changes its user under writes, on the best lab that this machine can run."""
