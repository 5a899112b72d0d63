resources:
  - volume.yaml
  - service.yaml
  - statefulset.yaml
  - migrate.yaml
