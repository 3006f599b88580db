# A three-member etcd for sidelock. docs/deploy.md has the steps.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [members.yaml, network.yaml]
