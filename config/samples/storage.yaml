# A storage cluster: one node at a time, with the storage system told before each
# drain and asked afterwards whether it has recovered.
apiVersion: node.bootc.dev/v1alpha1
kind: BootcNodePool
metadata:
  name: storage
spec:
  nodeSelector:
    matchLabels: {node-restriction.kubernetes.io/role: storage}
  image:
    ref: registry.example/prod/os:stable
  pullSecretRef: {namespace: team-a, name: os-pull}
  rollout:
    maxUnavailable: 1
    # Downloads share disks and links with replication.
    maxStaging: 2
    # Machines with many disks are slow to boot.
    rebootTimeoutSeconds: 3600
  disruption:
    drain:
      # Scratch data stops the drain rather than being lost.
      deleteEmptyDirData: false
  # Suspended CronJobs of yours, in one of the chart's hookNamespaces. If
  # wait-healthy fails, the node stays cordoned and the pool halts.
  hooks:
    preDrain:
      - {namespace: storage, cronJob: set-noout}
    postReboot:
      - {namespace: storage, cronJob: unset-noout}
      - {namespace: storage, cronJob: wait-healthy}
