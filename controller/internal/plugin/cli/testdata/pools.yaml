# The workers, after the control plane.
apiVersion: v1
kind: Namespace
metadata:
  name: ops
---
apiVersion: node.bootc.dev/v1alpha1
kind: BootcNodePool
metadata:
  name: workers
spec:
  nodeSelector:
    matchLabels:
      role: worker
  image:
    ref: registry.example/os:stable
  rollout:
    maxUnavailable: 2
    paused: true
    windows:
      - start: "22:00"
        end: "04:00"
