# All namespaces, with a ClusterRole and the CRD.
{}
