# Production: a person approves each control-plane image, workers follow it, and
# nothing reboots outside the weekend's nights.
apiVersion: node.bootc.dev/v1alpha1
kind: BootcNodePool
metadata:
  name: control-plane
spec:
  nodeSelector:
    matchExpressions:
      - {key: node-role.kubernetes.io/control-plane, operator: Exists}
  image:
    ref: registry.example/prod/os:stable
    # Copy status.availableDigest to approvedDigest to let a rollout start.
    approval: Manual
  # The namespace must be one of the chart's pullSecretNamespaces.
  pullSecretRef: {namespace: team-a, name: os-pull}
  rollout:
    # Gives etcd time to catch up before the next member goes.
    minReadySeconds: 300
    onFailure: RollBack
    windows:
      - {days: [Fri, Sat], start: "22:00", end: "04:00", timeZone: Europe/Berlin}
    freezes:
      - {from: "2027-12-20T00:00:00Z", until: "2028-01-03T00:00:00Z", reason: holidays}
---
apiVersion: node.bootc.dev/v1alpha1
kind: BootcNodePool
metadata:
  name: production-workers
spec:
  nodeSelector:
    # No kubelet may give itself a label of this domain.
    matchLabels: {node-restriction.kubernetes.io/role: worker}
  image:
    ref: registry.example/prod/os:stable
  pullSecretRef: {namespace: team-a, name: os-pull}
  rollout:
    after: [control-plane]
    # Two nodes carry real work on the new image for half an hour before any other is drained.
    canary: {nodes: 2, soakSeconds: 1800}
    maxUnavailable: 10%
    topologyKey: topology.kubernetes.io/zone
    # After the canaries, one bad machine does not stop the rest.
    maxFailures: 2
    onFailure: RollBack
    drainTimeoutSeconds: 900
    windows:
      - {days: [Fri, Sat], start: "22:00", end: "04:00", timeZone: Europe/Berlin}
    freezes:
      - {from: "2027-12-20T00:00:00Z", until: "2028-01-03T00:00:00Z", reason: holidays}
  disruption:
    drain:
      # A node that cannot be drained goes back to work, and is tried again later.
      onBlocked: Skip
