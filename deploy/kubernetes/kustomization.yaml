# Name your own registry in two places, then: kubectl apply -k deploy/kubernetes
resources:
  - workstations.yaml
  - controller.yaml
images:
  - name: berth-controller
    newName: registry.example.com/berth-controller
configMapGenerator:
  # Any of docs/reference/settings.md. Tokens go in a Secret of the same name.
  - name: berth
    namespace: berth
    literals:
      - BERTH_IMAGE=registry.example.com/berth-workstation
      - ALLOWED_HOSTS=berth.berth,berth.berth.svc,berth.berth.svc.cluster.local
