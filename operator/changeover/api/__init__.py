"""The StatefulCluster resource: its names, models and CustomResourceDefinition."""
